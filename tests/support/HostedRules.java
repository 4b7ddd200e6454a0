import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** What Confluent Cloud and MSK Serverless both allow. A topic with "tiny" in its name may not raise its size. */
public class HostedRules implements CreateTopicPolicy {
    static final Set<String> EDITABLE = Set.of(
        "cleanup.policy", "max.message.bytes", "message.timestamp.type", "retention.bytes", "retention.ms");

    public void validate(RequestMetadata topic) {
        if (topic.topic().startsWith("__")) {
            return;  // the broker's own
        }
        long largest = topic.topic().contains("tiny") ? 1_046_528 : 8_388_608;
        topic.configs().forEach((key, value) -> {
            if (!EDITABLE.contains(key) || key.equals("max.message.bytes") && Long.parseLong(value) > largest) {
                throw new PolicyViolationException("Refused: " + key + "=" + value);
            }
        });
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}

    /** Takes a token that is a request to connect, presigned for one key and region, as MSK's are. */
    public static class Iam implements AuthenticateCallbackHandler {
        record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
            implements OAuthBearerToken {}

        public void handle(Callback[] callbacks) {
            for (Callback callback : callbacks) {
                if (callback instanceof OAuthBearerValidatorCallback asked) {
                    String signed = new String(Base64.getUrlDecoder().decode(asked.tokenValue()));
                    String url = URLDecoder.decode(signed, StandardCharsets.UTF_8);
                    long now = System.currentTimeMillis();
                    if (url.matches(".*Action=kafka-cluster:Connect.*Credential=KNOWN/\\d+/eu-west-1/.*Signature=.*")) {
                        asked.token(new Token(asked.tokenValue(), Set.of(), now + 900_000, "known", now));
                    } else {
                        asked.error("invalid_token", null, null);
                    }
                }
            }
        }

        public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> entries) {}

        public void close() {}
    }
}
