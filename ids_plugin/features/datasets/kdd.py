"""The columns of NSL-KDD: whole connections, with counts over the last 2 s and the last 100 connections.

Its files have no header. The names are those of the ARFF copies.
"""

from ids_plugin.features.datasets.declaration import (
    APPROXIMATE,
    CATEGORY,
    EXACT,
    LABEL,
    NOT_OBSERVABLE,
    NUMBER,
    Column,
    Declaration,
)

DECLARATION: Declaration = (
    Column("duration", NUMBER, EXACT, "lasting {} s"),
    Column("protocol_type", CATEGORY, EXACT, "protocol {}"),
    Column("service", CATEGORY, APPROXIMATE, "service {}"),
    Column("flag", CATEGORY, APPROXIMATE, "state {}"),
    Column("src_bytes", NUMBER, APPROXIMATE, "{} bytes of payload sent"),
    Column("dst_bytes", NUMBER, APPROXIMATE, "{} bytes of payload in reply"),
    Column("land", NUMBER, EXACT, "sent to its own address and port"),
    Column("wrong_fragment", NUMBER, APPROXIMATE, "{} malformed fragments"),
    Column("urgent", NUMBER, APPROXIMATE, "{} urgent packets"),
    Column("hot", NUMBER, NOT_OBSERVABLE, "{} suspicious actions"),
    Column("num_failed_logins", NUMBER, NOT_OBSERVABLE, "{} failed logins"),
    Column("logged_in", NUMBER, NOT_OBSERVABLE, "logged in"),
    Column("num_compromised", NUMBER, NOT_OBSERVABLE, "{} signs of compromise"),
    Column("root_shell", NUMBER, NOT_OBSERVABLE, "a root shell"),
    Column("su_attempted", NUMBER, NOT_OBSERVABLE, "{} attempts at su"),
    Column("num_root", NUMBER, NOT_OBSERVABLE, "{} actions as root"),
    Column("num_file_creations", NUMBER, NOT_OBSERVABLE, "{} files created"),
    Column("num_shells", NUMBER, NOT_OBSERVABLE, "{} shell prompts"),
    Column("num_access_files", NUMBER, NOT_OBSERVABLE, "{} actions on access control files"),
    Column("num_outbound_cmds", NUMBER, NOT_OBSERVABLE, "{} outbound FTP commands"),
    Column("is_host_login", NUMBER, NOT_OBSERVABLE, "a login as root or administrator"),
    Column("is_guest_login", NUMBER, NOT_OBSERVABLE, "a login as guest"),
    Column("count", NUMBER, APPROXIMATE, "{} connections to the target in 2 s"),
    Column("srv_count", NUMBER, APPROXIMATE, "{} connections to this service in 2 s"),
    Column("serror_rate", NUMBER, APPROXIMATE, "{:.0%} SYN errors at the target in 2 s"),
    Column("srv_serror_rate", NUMBER, APPROXIMATE, "{:.0%} SYN errors at this service in 2 s"),
    Column("rerror_rate", NUMBER, APPROXIMATE, "{:.0%} refused at the target in 2 s"),
    Column("srv_rerror_rate", NUMBER, APPROXIMATE, "{:.0%} refused at this service in 2 s"),
    Column("same_srv_rate", NUMBER, APPROXIMATE, "{:.0%} of the target's connections in 2 s to this service"),
    Column(
        "diff_srv_rate",
        NUMBER,
        APPROXIMATE,
        "{:.0%} of the target's connections in 2 s to different services",
    ),
    Column(
        "srv_diff_host_rate",
        NUMBER,
        APPROXIMATE,
        "{:.0%} of this service's connections in 2 s to different hosts",
    ),
    Column("dst_host_count", NUMBER, APPROXIMATE, "{} recent connections to the target"),
    Column("dst_host_srv_count", NUMBER, APPROXIMATE, "{} recent connections to this service"),
    Column(
        "dst_host_same_srv_rate",
        NUMBER,
        APPROXIMATE,
        "{:.0%} of the target's recent connections to this service",
    ),
    Column(
        "dst_host_diff_srv_rate",
        NUMBER,
        APPROXIMATE,
        "{:.0%} of the target's recent connections to different services",
    ),
    Column(
        "dst_host_same_src_port_rate",
        NUMBER,
        APPROXIMATE,
        "{:.0%} of the target's recent connections from this port",
    ),
    Column(
        "dst_host_srv_diff_host_rate",
        NUMBER,
        APPROXIMATE,
        "{:.0%} of this service's recent connections with different hosts",
    ),
    Column(
        "dst_host_serror_rate", NUMBER, APPROXIMATE, "{:.0%} SYN errors in the target's recent connections"
    ),
    Column(
        "dst_host_srv_serror_rate",
        NUMBER,
        APPROXIMATE,
        "{:.0%} SYN errors in this service's recent connections",
    ),
    Column("dst_host_rerror_rate", NUMBER, APPROXIMATE, "{:.0%} of the target's recent connections refused"),
    Column(
        "dst_host_srv_rerror_rate", NUMBER, APPROXIMATE, "{:.0%} of this service's recent connections refused"
    ),
    Column("class", CATEGORY, LABEL, "attack {}"),
    Column("difficulty", NUMBER, LABEL, "classed rightly by {} of 21 learners"),
)
