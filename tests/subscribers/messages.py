"""PFCP messages built by scapy, and the packets that carry them and their subscribers' traffic."""

import itertools
from dataclasses import dataclass

from scapy.contrib import pfcp
from scapy.contrib.gtp import GTP_U_Header, GTPPDUSessionContainer
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6

SMF, UPF, UPF_N3, GNB, SERVER = "10.4.0.1", "10.4.0.2", "10.3.0.2", "10.3.0.9", "203.0.113.7"
ACCESS, CORE = 0, 1
ACCEPTED, REJECTED, NO_SUCH_SESSION = 1, 64, 65
UPLINK_RULE, DOWNLINK_RULE = 1, 2

_sequences = itertools.count(1)


def ip(source, target):
    return (IPv6 if ":" in source else IP)(src=source, dst=target)


def raw_element(kind, value):
    """An element that is newer than scapy's."""
    return pfcp.IE_NotImplemented(ietype=kind, data=value)


def digits(text):
    return bytes.fromhex((text + "f" * (len(text) % 2))[::-1])[::-1]


def f_teid(teid, address):
    if ":" in address:
        return pfcp.IE_FTEID(V6=1, TEID=teid, ipv6=address)
    return pfcp.IE_FTEID(V4=1, TEID=teid, ipv4=address)


def f_seid(seid, address):
    if ":" in address:
        return pfcp.IE_FSEID(v6=1, seid=seid, ipv6=address)
    return pfcp.IE_FSEID(v4=1, seid=seid, ipv4=address)


def outer_header(teid, address):
    if ":" in address:
        return pfcp.IE_OuterHeaderCreation(GTPUUDPIPV6=1, TEID=teid, ipv6=address)
    return pfcp.IE_OuterHeaderCreation(GTPUUDPIPV4=1, TEID=teid, ipv4=address)


def pdr(rule, interface, *detection, group=pfcp.IE_CreatePDR):
    pdi = pfcp.IE_PDI(IE_list=[pfcp.IE_SourceInterface(interface=interface), *detection])
    return group(
        IE_list=[pfcp.IE_PDR_Id(id=rule), pfcp.IE_Precedence(precedence=255), pdi, pfcp.IE_FAR_Id(id=rule)]
    )


def far(rule, interface, *forwarding):
    parameters = [pfcp.IE_DestinationInterface(interface=interface), *forwarding]
    action = pfcp.IE_ApplyAction(FORW=1)
    return pfcp.IE_CreateFAR(
        IE_list=[pfcp.IE_FAR_Id(id=rule), action, pfcp.IE_ForwardingParameters(IE_list=parameters)]
    )


def forward_to(teid, address, rule=DOWNLINK_RULE):
    parameters = pfcp.IE_UpdateForwardingParameters(IE_list=[outer_header(teid, address)])
    return pfcp.IE_UpdateFAR(IE_list=[pfcp.IE_FAR_Id(id=rule), pfcp.IE_ApplyAction(FORW=1), parameters])


def message(source, target, body, sequence=None, seid=None):
    header = pfcp.PFCP(S=seid is not None, seid=seid, seq=next(_sequences) if sequence is None else sequence)
    return ip(source, target) / UDP(sport=8805, dport=8805) / header / body


def heartbeat(source, target, started):
    stamp = pfcp.IE_RecoveryTimeStamp(timestamp=started)
    return message(source, target, pfcp.PFCPHeartbeatRequest(IE_list=[stamp]))


def tunnelled(inner, teid, source, target, uplink=None):
    """A G-PDU, with a PDU Session Container (QFI 9) if `uplink` is given."""
    outer = ip(source, target) / UDP(sport=2152, dport=2152)
    if uplink is None:
        return outer / GTP_U_Header(teid=teid, gtp_type=255) / inner
    header = GTP_U_Header(teid=teid, gtp_type=255, E=1, next_ex=0x85)
    return outer / header / GTPPDUSessionContainer(type=int(uplink), QFI=9) / inner


@dataclass
class Session:
    """One PDU session. Each procedure returns its request and response as IP packets."""

    seid: int = 1
    ue: str | None = "10.45.0.2"
    ue_ipv6: str | None = None
    imsi: str | None = "001010000000001"
    dnn: str | None = "internet"
    teid: int = 0x100
    downlink_teid: int = 0x200
    upf_chooses: bool = True
    smf: str = SMF
    upf: str = UPF
    upf_n3: str = UPF_N3
    gnb: str = GNB

    @property
    def upf_seid(self):
        return self.seid + (1 << 63)

    def exchange(self, request, response, request_seid):
        sequence = next(_sequences)
        return [
            message(self.smf, self.upf, request, sequence, request_seid),
            message(self.upf, self.smf, response, sequence, self.seid),
        ]

    def establish(self, *extra, cause=ACCEPTED, created=()):
        tunnel = f_teid(self.teid, self.upf_n3)
        address = pfcp.IE_UE_IP_Address(
            V4=bool(self.ue), V6=bool(self.ue_ipv6), ipv4=self.ue, ipv6=self.ue_ipv6
        )
        request = [
            pfcp.IE_NodeId(id_type=2, id="smf.example"),
            f_seid(self.seid, self.smf),
            pdr(UPLINK_RULE, ACCESS, pfcp.IE_FTEID(CH=1, V4=1) if self.upf_chooses else tunnel, address),
            pdr(DOWNLINK_RULE, CORE, address),
            far(UPLINK_RULE, CORE),
            far(DOWNLINK_RULE, ACCESS),
            *([pfcp.IE_UserId(IMSIF=1, imsi=digits(self.imsi))] if self.imsi else []),
            *([pfcp.IE_APN_DNN(apn_dnn=self.dnn)] if self.dnn else []),
            *extra,
        ]
        response = [pfcp.IE_NodeId(id_type=2, id="upf.example"), pfcp.IE_Cause(cause=cause)]
        if cause == ACCEPTED:
            response += [f_seid(self.upf_seid, self.upf), *created]
            if self.upf_chooses:
                response.append(pfcp.IE_CreatedPDR(IE_list=[pfcp.IE_PDR_Id(id=UPLINK_RULE), tunnel]))
        return self.exchange(
            pfcp.PFCPSessionEstablishmentRequest(IE_list=request),
            pfcp.PFCPSessionEstablishmentResponse(IE_list=response),
            request_seid=0,
        )

    def modify(self, *changes, cause=ACCEPTED):
        """Without `changes`, point the downlink at the gNB."""
        changes = changes or [forward_to(self.downlink_teid, self.gnb)]
        return self.exchange(
            pfcp.PFCPSessionModificationRequest(IE_list=list(changes)),
            pfcp.PFCPSessionModificationResponse(IE_list=[pfcp.IE_Cause(cause=cause)]),
            self.upf_seid,
        )

    def delete(self, cause=ACCEPTED):
        response = pfcp.PFCPSessionDeletionResponse(IE_list=[pfcp.IE_Cause(cause=cause)])
        return self.exchange(pfcp.PFCPSessionDeletionRequest(), response, self.upf_seid)

    def set_up(self, *extra):
        return self.establish(*extra) + self.modify()

    def sent(self, source=None, target=SERVER):
        """A packet from the UE, as on N6."""
        return ip(source or self.ue, target) / UDP(sport=40000, dport=40000)

    def received(self, source=SERVER):
        return ip(source, self.ue) / UDP(sport=40000, dport=40000)

    def uplink(self, inner=None, container=False):
        return tunnelled(inner or self.sent(), self.teid, self.gnb, self.upf_n3, True if container else None)

    def downlink(self, inner=None, container=False):
        inner = inner or self.received()
        return tunnelled(inner, self.downlink_teid, self.upf_n3, self.gnb, False if container else None)
