"""The servers that a scenario can ask for. Their files and accounts exist only on the test host's mounts."""

import shlex
import sys
from pathlib import Path
from typing import NamedTuple

from training.lab.hosts import Host
from training.lab.site import PAGE_BYTES, PASSWORD, PATIENT_HTTP, QUICK_FTP, SCRATCH, USER


class Server(NamedTuple):
    """A script that returns once the server is listening, and the files that it reads."""

    script: str
    files: dict[str, str]


PAGES = "mkdir -p www\n" + "\n".join(f"truncate -s {size} www/{name}" for name, size in PAGE_BYTES.items())

ACCOUNTS = f"""
mkdir -p home pam.d
chown 4242 home
grep -E '^(root|nobody|sshd|ftp):' /etc/passwd > passwd
echo '{USER}:x:4242:4242::{SCRATCH}/home:/bin/sh' >> passwd
echo "{USER}:$(openssl passwd -6 {PASSWORD}):20000::::::" > shadow
printf '%s required pam_unix.so\n' auth account > pam.d/other
echo 'session required pam_permit.so' >> pam.d/other
echo 'auth required pam_unix.so nodelay' > pam.d/quick
for name in passwd shadow pam.d; do mount -n --bind $name /etc/$name; done
"""

NGINX = f"""
user nobody nogroup;
pid nginx.pid;
error_log /dev/null;
worker_rlimit_nofile 4096;
events {{ worker_connections 2048; }}
http {{
    access_log off;
    root www;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    ssl_certificate tls.crt;
    ssl_certificate_key tls.key;
    auth_basic_user_file htpasswd;
    error_page 405 =200 $uri;  # lets a static page take a POST
    server {{
        listen 80;
        listen 443 ssl;
        location /private {{ auth_basic lab; }}
        location /guarded {{ auth_basic lab; auth_delay 1s; }}
    }}
    server {{
        listen {PATIENT_HTTP} sndbuf=16k;
        client_header_timeout 300s; client_body_timeout 300s; send_timeout 300s;
        lingering_time 300s; lingering_timeout 300s;
    }}
}}
"""

SSHD = f"""
HostKey {SCRATCH}/host_key
PidFile none
UsePAM yes
KbdInteractiveAuthentication no
Subsystem sftp internal-sftp
"""

VSFTPD = f"""
listen=YES
background=YES
anonymous_enable=NO
local_enable=YES
write_enable=YES
local_root={SCRATCH}/www
secure_chroot_dir={SCRATCH}/pam.d
seccomp_sandbox=NO
"""


def lab_module(name: str) -> str:
    """The command that runs one of the lab's own programs, from any folder."""
    checkout = Path(__file__).parents[2]
    return shlex.join(["env", f"PYTHONPATH={checkout}", sys.executable, "-m", f"training.lab.{name}"])


def _listening(port: int) -> str:
    return f"until ss -Hltn sport = {port} | grep -q .; do sleep 0.2; done"


WEB = Server(
    f"""{PAGES}
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=lab.test \
        -keyout tls.key -out tls.crt
    nginx -p {SCRATCH} -c nginx.conf -e stderr""",
    {"nginx.conf": NGINX, "htpasswd": f"{USER}:{{PLAIN}}{PASSWORD}\n"},
)
SSH = Server(
    f"""{PAGES}{ACCOUNTS}
    mkdir /run/sshd
    ssh-keygen -q -t ed25519 -N '' -f host_key
    /usr/sbin/sshd -f {SCRATCH}/sshd.conf
    {_listening(22)}""",
    {"sshd.conf": SSHD},
)
FTP = Server(
    f"""{PAGES}{ACCOUNTS}
    vsftpd ./usual.conf
    vsftpd ./quick.conf
    {_listening(21)}
    {_listening(QUICK_FTP)}""",
    {
        "usual.conf": VSFTPD,
        "quick.conf": f"{VSFTPD}listen_port={QUICK_FTP}\npam_service_name=quick\ndelay_failed_login=0\n",
    },
)
DNS = Server(
    "dnsmasq --conf-file=dnsmasq.conf --pid-file --log-facility=/dev/null",
    {"dnsmasq.conf": "no-resolv\nno-hosts\naddress=/lab.test/198.19.0.1\nlocal=/test/\n"},
)
IPERF = Server(f"iperf3 --server --daemon\n{_listening(5201)}", {})
SERVICES = Server(f"{lab_module('services')} &> services.log &\n{_listening(23)}", {})


def prepare(host: Host) -> None:
    """Give a host its scratch folder, hide the machine's logs and service sockets, and stop name lookups."""
    host.run(f"""
        mount -n -t tmpfs -o mode=755 lab /run
        mount -n -t tmpfs lab /var/log
        mkdir -m 755 {SCRATCH}
        printf '%s: files\n' passwd group shadow hosts > {SCRATCH}/nsswitch.conf
        mount -n --bind {SCRATCH}/nsswitch.conf /etc/nsswitch.conf""")


def serve(host: Host, server: Server) -> None:
    for name, text in server.files.items():
        host.path(SCRATCH / name).write_text(text)
    host.run(f"cd {SCRATCH}\n{server.script}")
