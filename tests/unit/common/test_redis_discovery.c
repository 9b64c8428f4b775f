#include "common/redis/cluster_nodes.h"
#include "common/redis/master_choice.h"
#include "common/redis/server_info.h"
#include "tests/unit/unit.h"

#define AUTO_ADDRESS CLEANUP(redis_address_release)

TEST(a_sentinel_url_has_seeds_a_name_and_a_database)
{
    AUTO_ADDRESS struct redis_address address = {0};
    struct error error;
    assert_int_equal(
        redis_address_parse("rediss+sentinel://me:a,b@one,[::1]:7/my%2Dmaster/4", &address, &error), 0);
    assert_int_equal(address.topology, REDIS_SENTINEL);
    assert_true(address.is_secure);
    assert_string_equal(address.label, "one:26379,[::1]:7");
    assert_string_equal(address.master_name, "my-master");
    assert_string_equal(address.login.password, "a,b");
    assert_int_equal(address.database, 4);
}

TEST(only_a_cluster_has_a_hash_tag)
{
    const char *const cases[][3] = {
        {"redis://one", "one:6379", "ns:"},
        {"redis+sentinel://one/master", "one:26379", "ns:"},
        {"REDIS+Cluster://one,two:7000/0", "one:6379,two:7000", "{ns}:"},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        AUTO_ADDRESS struct redis_address address = {0};
        struct error error;
        const struct settings settings = {.redis = (char *)cases[i][0], .namespace = "ns"};
        assert_int_equal(redis_address_of(&settings, &address, &error), 0);
        assert_string_equal(address.label, cases[i][1]);
        assert_string_equal(address.prefix, cases[i][2]);
    }
}

TEST(a_wrong_list_of_servers_is_refused_with_its_cause)
{
    const char *const cases[][2] = {
        {"redis://:secret@one,two", "needs redis+sentinel:// or redis+cluster://"},
        {"redis+sentinel://:secret@one,two", "the master's name"},
        {"redis+sentinel://one/a%0D%0Ab", "the master's name"},
        {"redis+sentinel://one/master/x", "a database's number"},
        {"redis+sentinel://me:12/secret@one", "must be redis[s]+sentinel://"},
        {"redis+cluster://one,,two", "must be redis[s]+cluster://"},
        {"redis+cluster://one:0", "must be redis[s]+cluster://"},
        {"redis+cluster://one:65536", "must be redis[s]+cluster://"},
        {"redis+cluster://one/2", "only the database 0"},
        {"redis+cluster://a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q", "at most 16"},
        {"redis+other://one", "redis[s]+cluster://"},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        struct redis_address address;
        struct error error;
        assert_true(redis_address_parse(cases[i][0], &address, &error) < 0);
        assert_non_null(strstr(error.message, cases[i][1]));
        assert_null(strstr(error.message, "secret"));
    }
}

static struct sentinel_view view_of(int port, int64_t epoch)
{
    return (struct sentinel_view){.master = {.host = "host", .port = port}, .epoch = epoch};
}

TEST(the_newest_configuration_names_the_master)
{
    struct master_choice choice = {0};
    const struct sentinel_view views[] = {view_of(1, 4), view_of(2, 5), view_of(3, 0)};
    assert_false(master_choice_update(&choice, views, LENGTH_OF(views)));
    assert_int_equal(choice.master.port, 2);

    const struct sentinel_view tied[] = {view_of(1, 5), view_of(2, 5), view_of(3, 5)};
    master_choice_update(&choice, tied, LENGTH_OF(tied));
    master_choice_update(&choice, NULL, 0);
    assert_int_equal(choice.master.port, 2);
}

TEST(an_older_configuration_needs_a_majority_and_a_master_that_has_failed)
{
    for (int bits = 0; bits < 4; bits++) {
        struct master_choice choice = {
            .master = {.host = "host", .port = 2}, .epoch = 5, .is_doubted = bits & 1};
        struct sentinel_view older = view_of(1, 0);
        older.reaches_majority = bits & 2;
        master_choice_update(&choice, &older, 1);
        assert_int_equal(choice.master.port, bits == 3 ? 1 : 2);
    }
}

TEST(only_a_failover_of_the_current_master_is_waited_for)
{
    struct master_choice choice = {0};
    struct sentinel_view views[] = {view_of(1, 4), view_of(1, 4)};
    views[1].is_promoting = true;
    assert_true(master_choice_update(&choice, views, 2));
    views[0] = view_of(2, 5);
    assert_false(master_choice_update(&choice, views, 2));
}

TEST(a_list_of_nodes_gives_those_that_have_an_address)
{
    const char *text = "a 10.0.0.1:7000@17000 myself,master - 0 0 1 connected 0-5460\n"
                       "b :0@0 master,noaddr - 0 0 2 disconnected\n"
                       "c fd00::2:7001@17001,two.test,tls-port=0 master,fail? - 0 0 3 connected\n"
                       "d 10.0.0.4:7003@17003,,shard-id=x slave,nofailover a 0 0 1 connected\n";
    struct cluster_node node;
    assert_true(cluster_node_next(&text, &node) && node.is_myself && node.is_master && !node.is_failing);
    assert_true(cluster_node_next(&text, &node) && node.is_failing);
    assert_string_equal(node.by_ip.label, "[fd00::2]:7001");
    assert_string_equal(node.by_name.label, "two.test:7001");
    assert_true(cluster_node_next(&text, &node) && !node.is_master && !node.is_failing);
    assert_string_equal(node.by_name.label, "10.0.0.4:7003");
    assert_false(cluster_node_next(&text, &node));
}

TEST(a_redirect_without_a_host_stays_on_the_host_that_was_asked)
{
    const struct redis_endpoint asked = {.host = "asked.test", .port = 1};
    struct redis_endpoint target;
    assert_true(cluster_redirect_parse("MOVED 12 :7001", &asked, &target));
    assert_string_equal(target.label, "asked.test:7001");
    assert_true(cluster_redirect_parse("MOVED 12 ::1:7001", &asked, &target));
    assert_string_equal(target.label, "[::1]:7001");
    assert_false(cluster_redirect_parse("MOVED 12 ?:7001", &asked, &target));
    assert_false(cluster_redirect_parse("ASK 12 10.0.0.1:7001", &asked, &target));
}

TEST(a_server_may_leave_out_any_part_of_its_info)
{
    struct redis_server server;
    struct error error;
    assert_int_equal(
        redis_server_parse("#\r\nrun_id:ab\r\nmaster_replid2:0000\r\n", REDIS_SINGLE, &server, &error), 0);
    assert_string_equal(server.run_id, "ab");
    assert_string_equal(server.promotion, "");
    assert_int_equal(redis_server_parse("#\r\nmaster_replid2:00c\r\n", REDIS_CLUSTER, &server, &error), 0);
    assert_string_equal(server.run_id, "");
    assert_string_equal(server.promotion, "00c");
    assert_false(server.keeps_log);
}

int main(void)
{
    return run_all_tests();
}
