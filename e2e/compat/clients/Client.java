import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.StringJoiner;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Produces and consumes with the Java client. The package comment of e2e/compat describes the commands. */
final class Client {
    private static final PrintStream OUT = new PrintStream(System.out, true, UTF_8);
    private static final Duration POLL = Duration.ofMillis(200);

    private final Properties settings = new Properties();
    private final String topic;

    private Client(String bootstrap, String topic) {
        settings.put("bootstrap.servers", bootstrap);
        this.topic = topic;
    }

    public static void main(String[] args) throws ExecutionException, InterruptedException {
        var client = new Client(args[1], args[2]);
        var rest = List.of(args).subList(3, args.length);
        switch (args[0]) {
            case "produce" -> client.with(rest.subList(1, rest.size())).produce(rest.get(0));
            case "consume" -> client.with(rest.subList(2, rest.size()))
                    .consume(rest.get(0), Integer.parseInt(rest.get(1)));
            case "member" -> client.with(rest).member();
            case "seek" -> client.seek(rest);
            case "near" -> client.near(rest.get(0), Integer.parseInt(rest.get(1)));
            default -> throw new IllegalArgumentException("unknown command " + args[0]);
        }
    }

    private void produce(String codec) throws ExecutionException, InterruptedException {
        settings.put("compression.type", codec);
        settings.put("enable.idempotence", true);
        settings.put("batch.size", 1 << 20);
        settings.put("linger.ms", 200);
        settings.put("max.request.size", 32 << 20);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            var sends = new ArrayList<Future<RecordMetadata>>();
            for (var line : new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines().toList()) {
                var fields = line.split("\t", 2);
                var record = new ProducerRecord<>(topic, fields[0], fields[1]);
                record.headers().add("codec", codec.getBytes(UTF_8));
                sends.add(producer.send(record));
            }
            for (var send : sends) {
                send.get();
            }
        }
    }

    private void consume(String group, int count) {
        settings.put("group.id", group);
        try (var consumer = newConsumer()) {
            consumer.subscribe(List.of(topic));
            for (int remaining = count; remaining > 0; ) {
                var records = consumer.poll(POLL);
                records.forEach(Client::print);
                remaining -= records.count();
            }
            consumer.commitSync();
        }
    }

    private Client with(List<String> overrides) {
        for (var override : overrides) {
            var pair = override.split("=", 2);
            settings.put(pair[0], pair[1]);
            if (pair[0].equals("sasl.oauthbearer.token.endpoint.url")) {
                System.setProperty("org.apache.kafka.sasl.oauthbearer.allowed.urls", pair[1]);
            }
        }
        return this;
    }

    private void member() {
        try (var consumer = newConsumer()) {
            consumer.subscribe(List.of(topic), new ConsumerRebalanceListener() {
                @Override
                public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
                    OUT.println("revoked " + partitions.size());
                }

                @Override
                public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
                    var owned = consumer.assignment().stream().map(TopicPartition::partition).sorted();
                    OUT.println("owns " + owned.toList() + " in " + consumer.groupMetadata().generationId());
                }
            });
            while (true) {
                consumer.poll(POLL).forEach(record -> OUT.println("read " + record.value()));
            }
        }
    }

    private void seek(List<String> timesMs) {
        var partition = new TopicPartition(topic, 0);
        try (var consumer = newConsumer()) {
            consumer.assign(List.of(partition));
            for (var timeMs : timesMs) {
                var found = consumer.offsetsForTimes(Map.of(partition, Long.valueOf(timeMs))).get(partition);
                if (found == null) {
                    OUT.println("none");
                    continue;
                }
                consumer.seek(partition, found.offset());
                var first = consumer.poll(Duration.ofMinutes(1)).iterator().next();
                OUT.println(first.value() + " at " + found.timestamp());
            }
        }
    }

    private void near(String rack, int count) {
        settings.put("client.rack", rack);
        try (var consumer = newConsumer()) {
            consumer.assign(List.of(new TopicPartition(topic, 0)));
            for (int remaining = count; remaining > 0; ) {
                remaining -= consumer.poll(POLL).count();
            }
            consumer.metrics().forEach((name, metric) -> {
                if (name.name().equals("incoming-byte-total") && name.tags().containsKey("node-id")) {
                    OUT.println(name.tags().get("node-id") + " " + ((Number) metric.metricValue()).longValue());
                }
            });
        }
    }

    private KafkaConsumer<String, String> newConsumer() {
        settings.put("auto.offset.reset", "earliest");
        settings.put("enable.auto.commit", false);
        return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    }

    private static void print(ConsumerRecord<String, String> record) {
        var headers = new StringJoiner(",");
        record.headers().forEach(header -> headers.add(header.key() + "=" + new String(header.value(), UTF_8)));
        OUT.println(record.partition() + "\t" + record.offset() + "\t" + headers + "\t" + record.key() + "\t"
                + record.value());
    }
}
