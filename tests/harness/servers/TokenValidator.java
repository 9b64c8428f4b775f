import java.util.Set;
import javax.security.auth.callback.*;
import org.apache.kafka.common.security.oauthbearer.*;
import org.apache.kafka.common.security.oauthbearer.internals.unsecured.*;

/** Kafka's validator of unsigned JWTs. It also takes the token "opaque", and checks the extension "pool". */
public class TokenValidator extends OAuthBearerUnsecuredValidatorCallbackHandler {
    private record Opaque(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
        implements OAuthBearerToken {}

    public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
        for (Callback callback : callbacks) {
            if (callback instanceof OAuthBearerValidatorCallback login && login.tokenValue().equals("opaque"))
                login.token(new Opaque("opaque", Set.of(), System.currentTimeMillis() + 60_000, "client", null));
            else if (callback instanceof OAuthBearerExtensionsValidatorCallback more
                     && !more.inputExtensions().map().getOrDefault("pool", "ours").equals("ours"))
                more.error("pool", "no such pool");
            else
                super.handle(new Callback[] {callback});
        }
    }
}
