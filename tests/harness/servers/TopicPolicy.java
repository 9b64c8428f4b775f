import java.io.IOException;
import java.nio.file.*;
import java.util.*;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Applies the file NAMESPACE.policy, whose lines are "SETTING" to forbid it or "SETTING LEAST MOST" to bound it. */
public class TopicPolicy implements CreateTopicPolicy {
    private Path folder;

    public void configure(Map<String, ?> settings) {
        folder = Path.of(settings.get("test.policy.folder").toString());
    }

    public void validate(RequestMetadata request) {
        var asked = new HashMap<>(request.configs());
        asked.put("partitions", String.valueOf(request.numPartitions()));
        for (String rule : rulesFor(request.topic())) {
            String[] word = rule.split(" ");
            String value = asked.get(word[0]);
            if (value != null && (word.length == 1 || !isWithin(value, word[1], word[2])))
                throw new PolicyViolationException("your plan does not allow this");
        }
    }

    public void close() {}

    private static boolean isWithin(String value, String least, String most) {
        return Long.parseLong(least) <= Long.parseLong(value) && Long.parseLong(value) <= Long.parseLong(most);
    }

    private List<String> rulesFor(String topic) {
        try {
            return Files.readAllLines(folder.resolve(topic.split("\\.")[0] + ".policy"));
        } catch (IOException absent) {
            return List.of();
        }
    }
}
