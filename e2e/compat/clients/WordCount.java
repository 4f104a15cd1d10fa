import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.StateRestoreListener;

/**
 * Counts the words of the topic lines into the topic counts, exactly once. It takes the bootstrap servers and a
 * state directory, and prints "restored COUNT" for each partition of the changelog that it has read.
 */
final class WordCount implements StateRestoreListener {
    public static void main(String[] args) {
        var settings = new Properties();
        settings.put("application.id", "word-count");
        settings.put("bootstrap.servers", args[0]);
        settings.put("state.dir", args[1]);
        settings.put("processing.guarantee", "exactly_once_v2");
        // Without a cache every step of every count is written, so that a reader can check each one.
        settings.put("statestore.cache.max.bytes", 0);
        settings.put("session.timeout.ms", 10_000);
        settings.put("heartbeat.interval.ms", 500);

        var text = Serdes.String();
        var builder = new StreamsBuilder();
        builder.stream("lines", Consumed.with(text, text))
                .flatMapValues(line -> List.of(line.split(" ")))
                .groupBy((key, word) -> word, Grouped.with(text, text))
                .count()
                .toStream()
                .mapValues(count -> count.toString())
                .to("counts", Produced.with(text, text));

        var streams = new KafkaStreams(builder.build(), settings);
        streams.setGlobalStateRestoreListener(new WordCount());
        streams.start();
    }

    @Override
    public void onRestoreStart(TopicPartition changelog, String store, long first, long end) {}

    @Override
    public void onBatchRestored(TopicPartition changelog, String store, long end, long count) {}

    @Override
    public void onRestoreEnd(TopicPartition changelog, String store, long count) {
        System.out.println("restored " + count);
    }
}
