#include "worker/guest/channel/channel.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "tests/unit/unit.h"

TEST(frames_survive_arriving_a_byte_at_a_time)
{
    AUTO_BUFFER struct buffer bytes = {0};
    frame_append(&bytes, 7, 1, "a\0b", 3);
    frame_append(&bytes, 8, 2, NULL, 0);

    CLEANUP(frame_reader_release) struct frame_reader reader = {0};
    uint32_t seen = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        buffer_append(&reader.bytes, bytes.data + i, 1);
        for (struct frame frame; frame_reader_next(&reader, &frame) > 0;) {
            seen++;
            assert_int_equal(frame.type, 6 + seen);
            assert_int_equal(frame.stream, seen);
            assert_true(slice_equal(frame.payload, (struct slice){"a\0b", seen == 1 ? 3 : 0}));
        }
    }
    assert_int_equal(seen, 2);
    assert_null(reader.bytes.data);
}

TEST(an_oversized_frame_is_refused_from_its_header)
{
    CLEANUP(frame_reader_release) struct frame_reader reader = {0};
    const struct frame_header header = {.size = FRAME_MAX_PAYLOAD + 1};
    buffer_append(&reader.bytes, &header, sizeof header);
    struct frame frame;
    assert_int_equal(frame_reader_next(&reader, &frame), -EPROTO);
}

TEST(only_a_payload_of_the_right_size_unpacks)
{
    uint32_t number = 0;
    assert_false(frame_unpack(&(struct frame){.payload = {"\1\0\0", 3}}, &number, sizeof number));
    assert_false(frame_unpack(&(struct frame){.payload = {"\1\0\0\0\0", 5}}, &number, sizeof number));
    assert_true(frame_unpack(&(struct frame){.payload = {"\1\0\0\0", 4}}, &number, sizeof number));
    assert_int_equal(number, 1);
}

TEST(a_long_payload_crosses_a_narrow_pipe_whole)
{
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    AUTO_CLOSE int read_fd = ends[0], write_fd = ends[1];
    CLEANUP(channel_release) struct channel channel = {.read_fd = read_fd, .write_fd = write_fd};

    AUTO_BUFFER struct buffer sent = {0}, received = {0};
    for (int i = 0; i < 100000; i++)
        buffer_printf(&sent, "%d,", i);
    channel_queue(&channel, 1, 1, sent.data, sent.size);
    for (int round = 0; round < 1000 && received.size < sent.size; round++) {
        assert_int_equal(channel_flush(&channel), 0);
        assert_int_equal(channel_fill(&channel), 0);
        for (struct frame frame; frame_reader_next(&channel.incoming, &frame) > 0;)
            buffer_append(&received, frame.payload.data, frame.payload.size);
    }
    assert_true(slice_equal(buffer_slice(&sent), buffer_slice(&received)));
    assert_int_equal(channel_backlog(&channel), 0);
}

TEST(a_closed_peer_is_an_error_and_no_signal)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    AUTO_CLOSE int fd = ends[0];
    close(ends[1]);
    CLEANUP(channel_release) struct channel channel = {.read_fd = fd, .write_fd = fd};
    channel_queue(&channel, 1, 1, NULL, 0);
    assert_int_equal(channel_flush(&channel), -EPIPE);
    assert_int_equal(channel_fill(&channel), -EPIPE);
}

int main(void)
{
    return run_all_tests();
}
