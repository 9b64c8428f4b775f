import java.util.ArrayList;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.acl.*;
import org.apache.kafka.common.resource.*;

/** usage: Grant BROKER "USER OPERATION RESOURCE PATTERN NAME"... */
public class Grant {
    public static void main(String[] arguments) throws Exception {
        var acls = new ArrayList<AclBinding>();
        for (int i = 1; i < arguments.length; i++) {
            String[] word = arguments[i].split(" ");
            acls.add(new AclBinding(
                new ResourcePattern(ResourceType.valueOf(word[2]), word[4], PatternType.valueOf(word[3])),
                new AccessControlEntry("User:" + word[0], "*", AclOperation.valueOf(word[1]), AclPermissionType.ALLOW)));
        }
        try (var admin = Admin.create(Map.<String, Object>of("bootstrap.servers", arguments[0]))) {
            admin.createAcls(acls).all().get();
        }
    }
}
