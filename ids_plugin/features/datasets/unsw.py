"""The columns of UNSW-NB15's training and testing sets: whole connections, from Argus and Bro."""

from ids_plugin.features.datasets.declaration import (
    APPROXIMATE,
    CATEGORY,
    EXACT,
    LABEL,
    LEAKING,
    NUMBER,
    Column,
    Declaration,
)

DECLARATION: Declaration = (
    Column("id", NUMBER, LEAKING, "row {}"),
    Column("dur", NUMBER, EXACT, "lasting {} s"),
    Column("proto", CATEGORY, EXACT, "protocol {}"),
    Column("service", CATEGORY, APPROXIMATE, "service {}"),
    Column("state", CATEGORY, EXACT, "state {}"),
    Column("spkts", NUMBER, EXACT, "{} packets sent"),
    Column("dpkts", NUMBER, EXACT, "{} packets in reply"),
    Column("sbytes", NUMBER, EXACT, "{} bytes sent"),
    Column("dbytes", NUMBER, EXACT, "{} bytes in reply"),
    Column("rate", NUMBER, EXACT, "{} packets a second"),
    Column("sttl", NUMBER, EXACT, "a TTL of {} from the source"),
    Column("dttl", NUMBER, EXACT, "a TTL of {} in replies"),
    Column("sload", NUMBER, EXACT, "{} bits a second sent"),
    Column("dload", NUMBER, EXACT, "{} bits a second in reply"),
    Column("sloss", NUMBER, APPROXIMATE, "{} of the source's packets lost or repeated"),
    Column("dloss", NUMBER, APPROXIMATE, "{} replies lost or repeated"),
    Column("sinpkt", NUMBER, EXACT, "{} ms between the source's packets"),
    Column("dinpkt", NUMBER, EXACT, "{} ms between replies"),
    Column("sjit", NUMBER, APPROXIMATE, "{} ms of jitter from the source"),
    Column("djit", NUMBER, APPROXIMATE, "{} ms of jitter in replies"),
    Column("swin", NUMBER, APPROXIMATE, "a TCP window of {} at the source"),
    Column("stcpb", NUMBER, LEAKING, "the source's first sequence number {}"),
    Column("dtcpb", NUMBER, LEAKING, "the target's first sequence number {}"),
    Column("dwin", NUMBER, EXACT, "a TCP window of {} at the target"),
    Column("tcprtt", NUMBER, EXACT, "a handshake of {} s"),
    Column("synack", NUMBER, EXACT, "{} s from SYN to SYN-ACK"),
    Column("ackdat", NUMBER, EXACT, "{} s from SYN-ACK to ACK"),
    Column("smean", NUMBER, EXACT, "{} bytes a packet sent"),
    Column("dmean", NUMBER, EXACT, "{} bytes a reply"),
    Column("trans_depth", NUMBER, APPROXIMATE, "{} HTTP requests"),
    Column("response_body_len", NUMBER, APPROXIMATE, "{} bytes of HTTP response"),
    Column(
        "ct_srv_src", NUMBER, APPROXIMATE, "{} of the last 100 connections from the source to this service"
    ),
    Column("ct_state_ttl", NUMBER, APPROXIMATE, "class {} of state and TTL"),
    Column("ct_dst_ltm", NUMBER, APPROXIMATE, "{} of the last 100 connections to the target"),
    Column(
        "ct_src_dport_ltm", NUMBER, APPROXIMATE, "{} of the last 100 connections from the source to this port"
    ),
    Column(
        "ct_dst_sport_ltm", NUMBER, APPROXIMATE, "{} of the last 100 connections to the target from this port"
    ),
    Column("ct_dst_src_ltm", NUMBER, APPROXIMATE, "{} of the last 100 connections between the two hosts"),
    Column("is_ftp_login", NUMBER, APPROXIMATE, "an FTP login"),
    Column("ct_ftp_cmd", NUMBER, APPROXIMATE, "an FTP session with commands"),
    Column("ct_flw_http_mthd", NUMBER, APPROXIMATE, "{} HTTP methods"),
    Column("ct_src_ltm", NUMBER, APPROXIMATE, "{} of the last 100 connections from the source"),
    Column("ct_srv_dst", NUMBER, APPROXIMATE, "{} of the last 100 connections to this service of the target"),
    Column("is_sm_ips_ports", NUMBER, EXACT, "sent to its own address and port"),
    Column("attack_cat", CATEGORY, LABEL, "attack type {}"),
    Column("label", NUMBER, LABEL, "labelled an attack"),
)
