import signal
import socket

from support.waiting import wait_for


def received(agent):
    return agent.status()["events"]["received"]


def test_a_read_is_never_taken_for_a_whole_line(start_agent, sqlite):
    agent = start_agent(sqlite.sink, statsd=True)
    with agent.connect_tcp() as connection:
        connection.sendall(b"first:1|c\nsplit:12|c")
        wait_for(lambda: received(agent) == 1)
        connection.sendall(b"|@0.5\n" + b"x" * 300_000 + b":1|c\nlast:1|c")
    wait_for(lambda: sqlite.sums() == {"first": 1, "split": 24, "last": 1})
    assert agent.status()["events"]["dropped_by_cause"] == {"line_too_long": 1}


def test_a_line_cut_off_by_shutdown_is_not_stored(start_agent, sqlite):
    agent = start_agent(sqlite.sink, statsd=True)
    with agent.connect_tcp() as connection:
        connection.sendall(b"whole:1|c\ncut:1|c")
        assert agent.stop() == 0
    assert sqlite.sums() == {"whole": 1}


def test_a_bad_line_is_logged_with_its_cause(start_agent):
    agent = start_agent(statsd=True)
    agent.send_udp("tps:fast|g")
    [event] = wait_for(lambda: agent.log_events("input rejected"))
    assert event["latest"] == "'tps:fast|g': 'fast' is not a number"


def test_senders_past_the_connection_limit_wait_their_turn(start_agent, sqlite):
    agent = start_agent(sqlite.sink, statsd={"max_connections": 1})
    with agent.connect_tcp() as first, agent.connect_tcp() as second:
        second.sendall(b"second:1|c\n")
        first.sendall(b"first:1|c\n")
        assert wait_for(sqlite.sums) == {"first": 1}
        first.close()
        wait_for(lambda: sqlite.sums() == {"first": 1, "second": 1})


def test_a_port_in_use_is_named_and_taken_once_it_is_free(make_agent, sqlite):
    agent = make_agent(sqlite.sink, statsd=True)
    with socket.socket(type=socket.SOCK_DGRAM) as rival:
        rival.bind(("127.0.0.1", agent.statsd_port))
        assert agent.start().post({"key": "http"}).status == 200
        reason = f"can't listen on UDP 127.0.0.1:{agent.statsd_port}: Address already in use"
        assert agent.collector("statsd")["error"] == reason
    wait_for(lambda: agent.collector("statsd")["state"] == "ok")
    agent.send_udp("udp:1|c")
    assert agent.stop() == 0
    assert sqlite.sums() == {"http": 1, "udp": 1}
    assert "traceback" not in agent.log_events("collector failed")[0]


def test_localhost_means_both_families(make_agent, sqlite):
    agent = make_agent()
    agent.configure(sqlite.sink, statsd={"udp": f"localhost:{agent.statsd_port}"})
    agent.start().send_udp("hits:1|c")
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as sender:
        try:
            sender.sendto(b"hits:2|c", ("::1", agent.statsd_port))
            expected = 3
        except OSError:  # a host without IPv6
            expected = 1
    assert agent.stop() == 0
    assert sqlite.sums() == {"hits": expected}


def test_a_leftover_socket_file_is_replaced_but_no_other_file(start_agent, sqlite, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "socket"
    agent = start_agent(sqlite.sink, statsd={"unix_datagram": str(path)})
    agent.kill()
    agent.start()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.sendto(b"hits:1|c\n" * 10_000, str(path))
    assert agent.stop() == 0
    assert 7000 < sqlite.sums()["hits"] < 10_000
    assert agent.log_events("input dropped")[0]["so_far"] == {"datagram_too_long": 1}
    path.write_text("precious")
    assert "Address already in use" in agent.start().collector("statsd")["error"]
    assert path.read_text() == "precious"


def test_what_the_kernel_drops_is_counted(start_agent):
    agent = start_agent(statsd={"receive_buffer": "16KiB"})
    agent.process.send_signal(signal.SIGSTOP)
    agent.send_udp(*["hits:1|c"] * 2000)
    agent.process.send_signal(signal.SIGCONT)
    wait_for(lambda: (events := agent.status()["events"])["received"] + events["kernel_udp_drops"] == 2000)
    assert agent.status()["events"]["kernel_udp_drops"] > 1000
