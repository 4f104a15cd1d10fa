"""Produces and consumes with kafka-python. The package comment of e2e/compat describes the commands."""

import sys

from kafka import KafkaConsumer, KafkaProducer
from kafka.net.sasl.oauth import AbstractTokenProvider

MAX_REQUEST_BYTES = 32 << 20


class FixedToken(AbstractTokenProvider):  # type: ignore[misc]  # The library has no types.
    def __init__(self, text: str) -> None:
        self.text = text

    def token(self) -> str:
        return self.text


def keywords(settings: tuple[str, ...]) -> dict[str, object]:
    """Turns SETTING=VALUE into the clients' arguments. The setting token is a bearer token."""
    arguments: dict[str, object] = {}
    for setting in settings:
        name, value = setting.split("=", 1)
        if name == "token":
            arguments["sasl_oauth_token_provider"] = FixedToken(value)
        else:
            arguments[name] = value
    return arguments


def produce(bootstrap: str, topic: str, codec: str, *settings: str) -> None:
    producer = KafkaProducer(
        bootstrap_servers=bootstrap.split(","),
        compression_type=None if codec == "none" else codec,
        enable_idempotence=True,
        batch_size=1 << 20,
        linger_ms=200,
        max_request_size=MAX_REQUEST_BYTES,
        **keywords(settings),
    )
    sends = []
    for line in sys.stdin.buffer:
        key, value = line.removesuffix(b"\n").split(b"\t", 1)
        sends.append(producer.send(topic, key=key, value=value, headers=[("codec", codec.encode())]))
    for send in sends:
        send.get()
    producer.close()


def consume(bootstrap: str, topic: str, group: str, count: str, *settings: str) -> None:
    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=bootstrap.split(","),
        group_id=group,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        **keywords(settings),
    )
    for _ in range(int(count)):
        record = next(consumer)
        headers = b",".join(key.encode() + b"=" + value for key, value in record.headers)
        fields = (record.partition, record.offset, headers, record.key, record.value)
        sys.stdout.buffer.write(b"%d\t%d\t%s\t%s\t%s\n" % fields)
    consumer.commit()
    consumer.close()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["produce", *arguments]:
            produce(*arguments)
        case ["consume", *arguments]:
            consume(*arguments)
        case _:
            sys.exit("the commands are produce and consume")
