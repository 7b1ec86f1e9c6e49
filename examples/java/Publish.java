import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Publishes one rating with the stock Kafka client. Jackson writes the JSON.
 *
 * <pre>java -cp "JARS/*" Publish.java HOST:PORT USER ITEM RATING [NAMESPACE]</pre>
 */
public class Publish {
    public static void main(String[] args) throws Exception {
        String servers = args[0], user = args[1], item = args[2];
        String topic = (args.length > 4 ? args[4] : "recsys") + ".ratings";
        String event = new ObjectMapper().writeValueAsString(Map.of(
                "user", user,
                "item", item,
                "rating", Double.parseDouble(args[3]),
                "timestamp", System.currentTimeMillis()));

        Map<String, Object> settings = Map.of("bootstrap.servers", servers, "acks", "all");
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            // The key is the user's id, which keeps a user's events on one partition.
            var written = producer.send(new ProducerRecord<>(topic, user, event)).get();
            System.out.println("Published to " + written);
        }
    }
}
