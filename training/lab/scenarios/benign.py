"""Ordinary traffic that shares a trait with some attack: its rate, fan-out, failures or silence."""

from training.lab.clients import Connect, Http, Lookup, Messages, PageLoad, Repeat
from training.lab.hosts import SERVER
from training.lab.logins import Ftp, Ssh, Telnet
from training.lab.scenario import HALF_ALIVE, MOST_ALIVE, SILENT, Scenario, drop
from training.lab.servers import DNS, FTP, IPERF, SERVICES, SSH, WEB
from training.lab.site import APP, MEDIA, SCRATCH

ENDLESS = 100_000  # more messages or requests than any scenario has time for


def iperf(options: str) -> str:
    return f"iperf3 --client {SERVER} --interval 0 --pacing-timer 10000 {options}"


def ping(options: str, hosts: int = 1) -> str:
    # ping exits with 1 when a reply is missing.
    return f"seq {hosts} | xargs -P 0 -I N sh -c 'ping -n -q {options} 198.19.0.N || [ $? = 1 ]'"


def stream(size: int, reply: int, rate: float) -> Messages:
    return Messages(size, reply, ENDLESS, 1 / rate, udp=True)


# fmt: off
BENIGN = (
    Scenario("benign/tcp_upload", 30, iperf("-t 12"), IPERF, mbit=15),
    Scenario("benign/tcp_download", 30, iperf("-t 4 -R"), IPERF, mbit=60),
    Scenario("benign/tcp_upload_8_streams", 40, iperf("-t 20 -P 8"), IPERF, mbit=6),
    Scenario("benign/tcp_download_16_streams", 30, iperf("-t 10 -P 16 -R"), IPERF, mbit=20),
    Scenario("benign/udp_upload", 30, iperf("-t 15 -u -b 15M"), IPERF),
    Scenario("benign/udp_download", 30, iperf("-t 8 -u -b 30M -R"), IPERF),
    Scenario("benign/udp_both_ways", 40, iperf("-t 25 -u -b 3M -l 1200 --bidir"), IPERF),
    Scenario("benign/https_download", 40, Repeat(Http("/video", 443), count=1), WEB, mbit=10),
    Scenario("benign/https_uploads", 40, Repeat(Http("/tiny", 443, post=800_000), 3), WEB, mbit=8),
    Scenario("benign/video_segments", 90, Repeat(Http("/large", 443, ENDLESS, gap=2)), WEB, mbit=20),

    Scenario("benign/voice_one_way", 60, Repeat(stream(172, 0, 50)), SERVICES),
    Scenario("benign/voice_two_way", 60, Repeat(stream(172, 172, 50)), SERVICES),
    Scenario("benign/voice_trunk", 30, Repeat(stream(60, 60, 50), 5, 8), SERVICES),
    Scenario("benign/camera_one_way", 40,
             Repeat(Messages(1200, 0, ENDLESS, 0.003, udp=True, port=MEDIA)), SERVICES),
    Scenario("benign/video_call", 40, Repeat(stream(1000, 1000, 120), workers=2), SERVICES),
    Scenario("benign/video_down_with_acks", 30, Repeat(stream(40, 1250, 300)), SERVICES),
    Scenario("benign/game", 60, Repeat(stream(50, 250, 64)), SERVICES),
    Scenario("benign/udp_telemetry", 90, Repeat(Messages(120, 0, udp=True, port=MEDIA), 0.3), SERVICES),

    Scenario("benign/page_loads_one_server", 90, Repeat(PageLoad(6, port=80), 12, 2), WEB),
    Scenario("benign/page_loads_many_servers", 90, Repeat(PageLoad(40, 18), 25, 2), WEB, mbit=30),
    Scenario("benign/page_load_then_idle", 90, Repeat(PageLoad(30, 3, linger=70), count=1), WEB),
    Scenario("benign/page_load_burst", 60, Repeat(PageLoad(80, 45, linger=30), count=1), WEB),
    Scenario("benign/page_loads_no_keep_alive", 60, Repeat(PageLoad(35, 1, 80, linger=0), 20), WEB),

    Scenario("benign/dns_stub", 90, Repeat(Lookup((1, 28)), 1, jitter=1), DNS),
    Scenario("benign/dns_forwarder_30_per_s", 60, Repeat(Lookup((1, 28)), 0.2, 6, jitter=1), DNS),
    Scenario("benign/dns_forwarder_300_per_s", 25, Repeat(Lookup(), 0.1, 30, 8000, jitter=1), DNS),
    Scenario("benign/dns_recursion", 45,
             Repeat(Lookup(), 0.5, 25, hosts=300, jitter=1, may_fail=True), DNS, MOST_ALIVE),

    Scenario("benign/poll_every_10_s", 150, Repeat(Http("/small"), 10), WEB),
    Scenario("benign/poll_https_every_3_s", 120, Repeat(Http("/page", 443), 3), WEB),
    Scenario("benign/poll_every_second", 90, Repeat(Http("/tiny"), 1, jitter=0), WEB),
    Scenario("benign/poll_keep_alive", 120, Repeat(Http("/small", 443, ENDLESS, gap=5)), WEB),
    Scenario("benign/api_5_per_s", 60, Repeat(Http("/page?*"), 0.4, 2, jitter=1), WEB),
    Scenario("benign/api_https_12_per_s", 45, Repeat(Http("/small", 443), 0.25, 3, jitter=1), WEB),
    Scenario("benign/api_pool_15_per_s", 60, Repeat(Http("/small", 443, 100, 0.27, post=400), 1, 4), WEB),
    Scenario("benign/api_posts", 90, Repeat(Http("/report", APP, post=900), 2, jitter=0.8), SERVICES),
    Scenario("benign/crawler", 60, Repeat(Http("/image?*", requests=20, gap=0.5), workers=2), WEB),

    Scenario("benign/check_tcp", 90, Repeat(Connect(80), 2, jitter=0), WEB),
    Scenario("benign/check_ssh_port", 120, Repeat(Connect(22), 10, jitter=0), SSH),
    Scenario("benign/check_tcp_8_servers", 90, Repeat(Connect(8000), 2, 8, hosts=8, jitter=0), WEB),
    Scenario("benign/check_http_12_servers", 90,
             Repeat(Http("/tiny", patience=2), 5, 12, hosts=12, may_fail=True), WEB, MOST_ALIVE),
    Scenario("benign/check_ping_10_servers", 100, ping("-i 5 -c 18", 10), setup=MOST_ALIVE),

    Scenario("benign/peers_udp_lookup", 60,
             Repeat(Messages(100, 300, udp=True, port=None), 0.5, 4, hosts=400, jitter=1),
             SERVICES, HALF_ALIVE),
    Scenario("benign/peers_udp_swarm", 45,
             Repeat(Messages(300, 1100, 60, 0.2, udp=True, port=None), 8, 30, hosts=90),
             SERVICES, MOST_ALIVE),
    Scenario("benign/peers_tcp_swarm", 60,
             Repeat(Messages(70, 16_000, 8, 2, port=None), 6, 25, hosts=150, may_fail=True),
             SERVICES, HALF_ALIVE, mbit=10),
    Scenario("benign/peers_tcp_gossip", 90,
             Repeat(Messages(400, 400, 20, 3, port=None), 3, 40, hosts=60, may_fail=True),
             SERVICES, MOST_ALIVE),

    Scenario("benign/retry_refused_every_second", 90, Repeat(Connect(5432), 1, may_fail=True)),
    Scenario("benign/retry_refused_pool", 60, Repeat(Connect(6379), 2, 10, may_fail=True)),
    Scenario("benign/retry_refused_ssh", 120, Repeat(Connect(22), 5, may_fail=True)),
    Scenario("benign/retry_silent", 120, Repeat(Connect(443, 20), may_fail=True), setup=SILENT),
    Scenario("benign/retry_silent_3_servers", 90,
             Repeat(Connect(8883, 5), 6, 6, hosts=3, may_fail=True), setup=SILENT),
    Scenario("benign/retry_dns", 90, Repeat(Lookup((1, 28)), 2, 4, hosts=2, may_fail=True), setup=SILENT),

    Scenario("benign/heartbeat", 150, Repeat(Messages(8, 8, ENDLESS, 15)), SERVICES),
    Scenario("benign/heartbeat_pool_20", 120, Repeat(Messages(30, 20, ENDLESS, 10), 1, 20), SERVICES),
    Scenario("benign/heartbeat_pool_100", 120, Repeat(Messages(14, 60, ENDLESS, 30), 5, 100), SERVICES),
    Scenario("benign/heartbeat_15_servers", 120,
             Repeat(Messages(60, 60, ENDLESS, 20), 20, 15, hosts=15), SERVICES),
    Scenario("benign/readings_unanswered", 120, Repeat(Messages(40, 0, ENDLESS, 5), 5, 3), SERVICES),
    Scenario("benign/https_idle_pool", 120, Repeat(Http("/tiny", 443, ENDLESS, gap=25), 2, 24), WEB),

    Scenario("benign/ssh_interactive", 120, Repeat(Ssh(typed=20, think=2), count=1), SSH),
    Scenario("benign/ssh_mistyped", 90, Repeat(Ssh(wrong=1, typed=10, think=3), count=1), SSH),
    Scenario("benign/ssh_idle", 120,
             Repeat(Ssh(command="sleep 200", options="-o ServerAliveInterval=15")), SSH),
    Scenario("benign/ssh_script_every_10_s", 150, Repeat(Ssh(command="uname -a; df"), 10), SSH),
    Scenario("benign/ssh_script_burst", 40, Repeat(Ssh(command="ls -l /usr/bin"), 0.7, count=30), SSH),
    Scenario("benign/ssh_script_8_servers", 60, Repeat(Ssh(command="sleep 1; df"), 8, 4, hosts=8), SSH),
    Scenario("benign/scp_download", 40, Repeat(Ssh(scp=f"@{SCRATCH}/www/video {SCRATCH}"), count=1),
             SSH, mbit=15),
    Scenario("benign/scp_uploads", 60, Repeat(Ssh(scp="/usr/bin/env @upload"), 4), SSH),
    Scenario("benign/ftp_many_small_files", 40, Repeat(Ftp(0, ("small", "page") * 150, 0.03), count=1), FTP),
    Scenario("benign/ftp_download", 40, Repeat(Ftp(files=("video",)), count=1), FTP, mbit=25),
    Scenario("benign/ftp_mistyped", 60, Repeat(Ftp(1, ("image", "large", "page") * 3, 3), count=1), FTP),
    Scenario("benign/ftp_script_every_10_s", 120, Repeat(Ftp(files=("page",)), 10), FTP),
    Scenario("benign/telnet_mistyped", 90, Repeat(Telnet(wrong=1, typed=12), count=1), SERVICES),

    Scenario("benign/ping", 70, ping("-c 60")),
    Scenario("benign/ping_large_5_per_s", 40, ping("-c 150 -i 0.2 -s 1400")),
    Scenario("benign/ping_dead_host", 80, ping("-c 60"), setup=SILENT),
    Scenario("benign/traceroute", 20, f"traceroute -n {SERVER}"),
    Scenario("benign/traceroute_silent_hops", 40, f"traceroute -n {SERVER}", setup=drop("ip ttl < 12")),
)
# fmt: on
