import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Copies records in transactions. The package comment of e2e/compat describes the arguments. */
final class Copier {
    public static void main(String[] args) {
        String bootstrap = args[0], source = args[1], target = args[2];
        Map<String, Object> reading = Map.of(
                "bootstrap.servers", bootstrap, "group.id", target, "group.protocol", "consumer",
                "isolation.level", "read_committed", "auto.offset.reset", "earliest", "enable.auto.commit", false,
                "max.poll.records", 50);
        Map<String, Object> writing = Map.of("bootstrap.servers", bootstrap, "transactional.id", target);
        try (var consumer = new KafkaConsumer<>(reading, new StringDeserializer(), new StringDeserializer());
                var producer = new KafkaProducer<>(writing, new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
            consumer.subscribe(List.of(source));
            for (int remaining = Integer.parseInt(args[3]); remaining > 0; ) {
                var records = consumer.poll(Duration.ofMillis(200));
                if (records.isEmpty()) {
                    continue;
                }
                for (boolean commit : List.of(false, true)) {
                    producer.beginTransaction();
                    records.forEach(r -> producer.send(new ProducerRecord<>(target, r.partition(), r.key(), r.value())));
                    producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
                    producer.flush();
                    if (commit) {
                        producer.commitTransaction();
                    } else {
                        producer.abortTransaction();
                    }
                }
                remaining -= records.count();
            }
        }
    }
}
