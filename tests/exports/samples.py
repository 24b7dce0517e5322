"""One connection, as each program logs it."""

import json

ZEEK_ROW = {
    **{"ts": 1700000000.25, "uid": "C1", "id.orig_h": "10.45.0.2", "id.orig_p": 40000},
    **{"id.resp_h": "198.51.100.7", "id.resp_p": 80, "proto": "tcp", "duration": 2.5, "conn_state": "SF"},
    **{"history": "ShADadFf", "orig_pkts": 6, "orig_ip_bytes": 600, "resp_pkts": 4, "resp_ip_bytes": 4000},
}
ZEEK_HEADER = "#separator \\x09\n#path\tconn\n#fields\t" + "\t".join(ZEEK_ROW) + "\n"


def zeek_line(**changes):
    row = ZEEK_ROW | {name.replace("id_", "id."): value for name, value in changes.items()}
    return "\t".join(map(str, row.values())) + "\n"


_ALERT = {
    "timestamp": "2023-11-14T23:15:00.000000+0100",
    "event_type": "alert",
    "alert": {"signature": 'a "{'},
}
_EVE = _ALERT | {
    **{"event_type": "flow", "src_ip": "10.45.0.2", "src_port": 40000, "dest_ip": "198.51.100.7"},
    **{"dest_port": 80, "proto": "TCP", "tunnel": {"src_ip": "192.0.2.1", "proto": "GRE"}, "vlan": [1, 2]},
    "flow": {
        **{"pkts_toserver": 6, "pkts_toclient": 4, "bytes_toserver": 684, "bytes_toclient": 4056},
        **{"start": "2023-11-14T23:13:20.250000+0100", "end": "2023-11-14T23:13:22.750000+0100"},
    },
    "tcp": {"tcp_flags_ts": "1b", "tcp_flags_tc": "1b"},
}
_NFDUMP = {
    **{"first": "2023-11-14T22:13:20.250", "last": "2023-11-14T22:13:22.750", "proto": 6},
    **{"in_packets": 6, "in_bytes": 600, "out_packets": 4, "out_bytes": 4000, "tcp_flags": "...AP.SF"},
    **{"src_port": 40000, "dst_port": 80, "src4_addr": "10.45.0.2", "dst4_addr": "198.51.100.7"},
}
LOGS = {
    "zeek": ZEEK_HEADER + zeek_line() + "#close\t2023-11-14\n",
    "zeek_json": json.dumps(ZEEK_ROW) + "\n",
    "zeek_dates": json.dumps(ZEEK_ROW | {"ts": "2023-11-14T22:13:20.250000Z", "service": None}) + "\n",
    "zeek_milliseconds": json.dumps(ZEEK_ROW | {"ts": 1700000000250}).replace("2.5", "25e-1"),
    "suricata": f"{json.dumps(_ALERT)}\n{json.dumps(_EVE)}\n",
    "argus": "StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes,SrcPkts\n"
    "2023/11/14 22:13:20.000000,0,arp,10.0.0.1,,who,10.0.0.2,,INT,1,42,42,1\n"
    "2023/11/14 22:13:20.250000,2.500000,tcp,10.45.0.2,40000,   ->,198.51.100.7,0x50,"
    "FSPA_FSPA,10,4740,684,6\n",
    "nfdump": "ts,te,td,sa,da,sp,dp,pr,flg,ipkt,ibyt,opkt,obyt\n"
    "2023-11-14 22:13:20.250,2023-11-14 22:13:22,2.500,10.45.0.2,198.51.100.7,40000,"
    "80,TCP,...AP.SF,6,600,4,4000\n"
    "Summary\nflows,bytes,packets,avg_bps,avg_pps,avg_bpp\n1,4600,10,0,0,0\n",
    "nfdump_short": "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,"
    "outPackets,outBytes,flags\n"
    "2023-11-14 22:13:20.250,2.500,6,10.45.0.2,40000,198.51.100.7,80,6,600,4,4000,...AP.SF\n",
    "nfdump_json": "[\n" + json.dumps(_NFDUMP, indent="\t", separators=(",", " : ")) + "]\n",
    "own": "src_ip,src_port,dst_ip,dst_port,protocol,start,end,src_packets,dst_packets,"
    "src_bytes,dst_bytes,src_flags\n"
    "10.45.0.2,40000,198.51.100.7,80,6,1700000000.250000,1700000002.750000,6,4,600,4000,27\n",
}
