"""Attacks, varied in rate, size and in how the victim answers."""

from training.lab.clients import Http, Repeat, Slowloris
from training.lab.hosts import SERVER
from training.lab.logins import Ftp, Ssh, Telnet
from training.lab.scenario import EVERY_REFUSAL, FEW_ALIVE, HALF_ALIVE, MOST_ALIVE, SILENT, Scenario, drop
from training.lab.servers import DNS, FTP, SERVICES, SSH, WEB
from training.lab.site import APP, DEAF_APP, MEDIA, PATIENT_HTTP, QUICK_FTP, QUICK_TELNET, STALLING_APP

FULL_SPEED = 200_000  # more than hping3 can send; its own --flood would ignore the count
FIREWALL = drop("tcp dport != { 22, 80, 443 }")


def scan(options: str) -> str:
    return f"nmap -n -Pn --disable-arp-ping {options} {SERVER}"


def sweep(hosts: int, options: str) -> str:
    return f"nmap -n {options} 198.19.0-{(hosts - 1) // 250}.1-{min(hosts, 250)}"


def flood(rate: int, packets: int, options: str) -> str:
    # hping3 exits with 1 when nothing answers.
    return f"hping3 -n -q -i u{1_000_000 // rate} -c {packets} {options} {SERVER} || [ $? = 1 ]"


def slow(connections: int, options: str, page: str = "page", port: int = PATIENT_HTTP) -> str:
    return f"slowhttptest -v 1 -l 150 -c {connections} {options} -u http://{SERVER}:{port}/{page}"


def bench(options: str, page: str, scheme: str = "http") -> str:
    return f"ab -q {options} {scheme}://{SERVER}/{page}"


# fmt: off
ATTACKS = (
    Scenario("port_scan/syn_5000_full_speed", 30, scan("-sS -p 1-5000"), WEB),
    Scenario("port_scan/syn_1000_filtered", 40, scan("-sS"), WEB, FIREWALL),
    Scenario("port_scan/syn_15", 20, scan("-sS --top-ports 15"), SSH),
    Scenario("port_scan/syn_1_per_s", 120, scan("-sS -F --scan-delay 1s"), WEB),
    Scenario("port_scan/connect_1000", 20, scan("-sT")),
    Scenario("port_scan/connect_2_per_s_filtered", 100, scan("-sT -F --max-rate 2"), SSH, FIREWALL),
    Scenario("port_scan/versions_200", 60, scan("-sT -sV --top-ports 200 --max-rate 50"), WEB),
    Scenario("port_scan/udp_1_per_s", 100, scan("-sU -F"), DNS),
    Scenario("port_scan/udp_1500_closed", 30, scan("-sU -p 1-1500 --max-rate 500"), DNS, EVERY_REFUSAL),
    Scenario("port_scan/udp_40_filtered", 40, scan("-sU --top-ports 40"), setup=SILENT),
    Scenario("port_scan/fin_300", 40, scan("-sF --top-ports 300 --max-rate 20"), WEB),
    Scenario("port_scan/xmas_100_filtered", 40, scan("-sX -F"), setup=SILENT),
    Scenario("port_scan/null_30", 30, scan("-sN --top-ports 30 --max-rate 5"), SSH),
    Scenario("port_scan/ack_2000", 40, scan("-sA -p 1-2000 --max-rate 200"), setup=drop("tcp dport < 200")),

    Scenario("host_sweep/icmp_1000_most", 40, sweep(1000, "-sn -PE"), setup=MOST_ALIVE),
    Scenario("host_sweep/icmp_15_few", 20, sweep(15, "-sn -PE"), setup=FEW_ALIVE),
    Scenario("host_sweep/icmp_1_per_s", 110, sweep(100, "-sn -PE --max-rate 1"), setup=HALF_ALIVE),
    Scenario("host_sweep/default_250_few", 40, sweep(250, "-sn"), WEB, FEW_ALIVE),
    Scenario("host_sweep/syn_1000_few", 40, sweep(1000, "-sn -PS445 --min-rate 300"), setup=FEW_ALIVE),
    Scenario("host_sweep/syn_30_open", 20, sweep(30, "-Pn -sS -p 22"), SSH, MOST_ALIVE),
    Scenario("host_sweep/connect_2_per_s", 100, sweep(120, "-Pn -sT -p 23 --max-rate 2"), setup=FEW_ALIVE),
    Scenario("host_sweep/ack_250_most", 40, sweep(250, "-sn -PA80 --max-rate 20"), setup=MOST_ALIVE),
    Scenario("host_sweep/udp_500_few", 40, sweep(500, "-sn -PU161 --min-rate 100"), setup=FEW_ALIVE),
    Scenario("host_sweep/udp_60_most", 40, sweep(60, "-sn -PU --max-rate 5"),
             setup=f"{MOST_ALIVE}; {EVERY_REFUSAL}"),

    Scenario("syn_flood/open_1000_per_s", 30, flood(1000, 10_000, "-S -p 80"), WEB),
    Scenario("syn_flood/half_open_200_per_s", 40, f"{SILENT}; {flood(200, 6000, '-S -p 443')}", WEB),
    Scenario("syn_flood/open_payload", 30, flood(500, 8000, "-S -p 80 -d 120"), WEB),
    Scenario("syn_flood/closed_100_per_s", 50, flood(100, 4000, "-S -p 8443")),
    Scenario("syn_flood/closed_fixed_port", 30, flood(1000, 12_000, "-S -k -p 25")),
    Scenario("syn_flood/filtered_full_speed", 20, flood(FULL_SPEED, 30_000, "-S -p 80"), setup=SILENT),
    Scenario("syn_flood/filtered_fixed_port_payload", 40, flood(300, 9000, "-S -k -p 22 -d 1000"),
             setup=SILENT),

    Scenario("udp_flood/empty_full_speed", 20, flood(FULL_SPEED, 30_000, "--udp -p 80")),
    Scenario("udp_flood/empty_fixed_port", 30, flood(1500, 25_000, "--udp -k -p 53"), setup=SILENT),
    Scenario("udp_flood/small_100_per_s", 50, flood(100, 4000, "--udp -p 123 -d 48"), setup=EVERY_REFUSAL),
    Scenario("udp_flood/large_open", 30, flood(1000, 20_000, f"--udp -p {MEDIA} -d 1400"), SERVICES),
    Scenario("udp_flood/large_fixed_port", 20, flood(5000, 30_000, "--udp -k -p 80 -d 1024")),
    Scenario("udp_flood/fragmented", 30, flood(400, 8000, "--udp -p 4500 -d 4000")),

    Scenario("icmp_flood/empty_full_speed", 20, flood(FULL_SPEED, 15_000, "--icmp")),
    Scenario("icmp_flood/small_100_per_s", 50, flood(100, 4000, "--icmp -d 56")),
    Scenario("icmp_flood/small_filtered", 30, flood(1500, 25_000, "--icmp -d 120"), setup=SILENT),
    Scenario("icmp_flood/large", 30, flood(500, 10_000, "--icmp -d 1400")),
    Scenario("icmp_flood/fragmented", 30, flood(150, 3000, "--icmp -d 6000")),

    Scenario("http_flood/get_full_speed", 20, bench("-n 2800 -c 50", "small"), WEB),
    Scenario("http_flood/keep_alive_full_speed", 30, bench("-k -n 14000 -c 20", "small"), WEB, mbit=10),
    Scenario("http_flood/large_page", 30, bench("-n 600 -c 100", "image"), WEB, mbit=15),
    Scenario("http_flood/https", 30, bench("-n 1200 -c 30", "page", "https"), WEB, mbit=5),
    Scenario("http_flood/get_20_per_s", 90, Repeat(Http("/page"), 0.2, 4), WEB),
    Scenario("http_flood/random_urls_60_per_s", 40, Repeat(Http("/*"), 0.5, 30), WEB),
    Scenario("http_flood/post_100_per_s", 20, Repeat(Http("/small", post=2000), 0.1, 10), WEB),
    Scenario("http_flood/keep_alive_random_urls", 30,
             Repeat(Http("/page?*", requests=15, gap=1), workers=100), WEB),
    Scenario("http_flood/https_keep_alive_post", 40,
             Repeat(Http("/small", 443, requests=500, gap=0.05, post=300), workers=10), WEB),
    Scenario("http_flood/server_stalls", 50,
             Repeat(Http("/?*", STALLING_APP, patience=4), 2, 200, may_fail=True), SERVICES),
    Scenario("http_flood/server_stops_accepting", 60,
             Repeat(Http("/", DEAF_APP, patience=5), 3, 150, may_fail=True), SERVICES),

    Scenario("slow_dos/headers_1000", 90, slow(1000, "-H -r 200 -i 10"), WEB),
    Scenario("slow_dos/headers_10", 120, slow(10, "-H -r 5 -i 5"), WEB),
    Scenario("slow_dos/headers_100_timed_out", 90, slow(100, "-H -r 2 -i 3", port=80), WEB),
    Scenario("slow_dos/body_300", 120, slow(300, "-B -r 50 -i 30 -s 8192", port=APP), SERVICES),
    Scenario("slow_dos/body_30_answered_early", 90, slow(30, "-B -r 10 -i 2 -x 10"), WEB),
    Scenario("slow_dos/read_400", 90, slow(400, "-X -r 100 -w 512 -y 1024 -n 5 -z 32 -k 3", "large"), WEB),
    Scenario("slow_dos/read_40", 120, slow(40, "-X -r 10 -w 10 -y 20 -n 1 -z 5", "large"), WEB),
    Scenario("slow_dos/range_900", 100, slow(900, "-R -r 10 -a 10 -b 800", "image"), WEB),
    Scenario("slow_dos/slowloris_150", 150, Repeat(Slowloris(15), workers=150, may_fail=True), WEB),
    Scenario("slow_dos/slowloris_https_50", 120, Repeat(Slowloris(10, 443), 5, 50, may_fail=True), WEB),

    Scenario("brute_force/ssh_1_in_10_s", 150, Repeat(Ssh(wrong=1), 10), SSH),
    Scenario("brute_force/ssh_serial_3_tries", 120, Repeat(Ssh(wrong=3)), SSH),
    Scenario("brute_force/ssh_parallel_1_try", 45, Repeat(Ssh(wrong=1), workers=4), SSH),
    Scenario("brute_force/ssh_parallel_6_tries", 60, Repeat(Ssh(wrong=6), workers=9), SSH),
    Scenario("brute_force/ftp_1_in_6_s", 150, Repeat(Ftp(wrong=1), 6), FTP),
    Scenario("brute_force/ftp_parallel_3_tries", 60, Repeat(Ftp(wrong=3), workers=16), FTP),
    Scenario("brute_force/ftp_no_delay", 20, Repeat(Ftp(wrong=1, port=QUICK_FTP), count=250), FTP),
    Scenario("brute_force/telnet_serial_3_tries", 120, Repeat(Telnet(wrong=3)), SERVICES),
    Scenario("brute_force/telnet_parallel_no_delay", 40,
             Repeat(Telnet(1, port=QUICK_TELNET), 1, 8), SERVICES),
    Scenario("brute_force/basic_full_speed", 20, Repeat(Http("/private", guess=True), 0, 4, count=1000), WEB),
    Scenario("brute_force/basic_delayed_keep_alive", 90,
             Repeat(Http("/guarded", requests=10, guess=True), workers=4), WEB),
    Scenario("brute_force/form_parallel", 45, Repeat(Http("/login", APP, post=45), workers=6), SERVICES),
)
# fmt: on
