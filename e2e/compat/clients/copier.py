"""Copies records in transactions with confluent-kafka. The package comment of e2e/compat has the arguments."""

import sys

from confluent_kafka import Consumer, KafkaException, Producer


def copy(bootstrap: str, source: str, target: str, count: str) -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": target,
            "group.protocol": "consumer",
            "isolation.level": "read_committed",
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
        }
    )
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": target})
    producer.init_transactions()
    consumer.subscribe([source])
    remaining = int(count)
    while remaining > 0:
        records = consumer.consume(50, 0.2)
        if not records:
            continue
        for end in (producer.abort_transaction, producer.commit_transaction):
            producer.begin_transaction()
            for record in records:
                if record.error():
                    raise KafkaException(record.error())
                producer.produce(target, record.value(), record.key(), partition=record.partition() or 0)
            positions = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
            producer.flush()
            end()
        remaining -= len(records)
    consumer.close()


if __name__ == "__main__":
    copy(*sys.argv[1:])
