package syncer

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/miekg/dns"
	"k8s.io/klog/v2"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

const (
	// ttl is short, since an answer costs only a look at a cache.
	ttl = 5
	// maxAliases ends a loop of ExternalName Services.
	maxAliases = 8
)

// A nameserver answers for the stack's domain as upstream's DNS specification says, and asks the host's about the
// world. It tells nothing of the host's own Services.
type nameserver struct {
	*syncer
	// upstream is the host's server, and hidden its cluster's domain.
	upstream, hidden string
}

func newNameserver(s *syncer) (*nameserver, error) {
	config, err := dns.ClientConfigFromFile("/etc/resolv.conf")
	if err != nil || len(config.Servers) == 0 {
		return nil, cmp.Or(err, errors.New("/etc/resolv.conf names no server"))
	}
	return &nameserver{syncer: s, upstream: net.JoinHostPort(config.Servers[0], config.Port), hidden: dns.Fqdn(cmp.Or(translate.DomainOf(config.Search), s.Domain))}, nil
}

func (n *nameserver) serve(ctx context.Context) error {
	failed := make(chan error, 2)
	for _, network := range []string{"udp", "tcp"} {
		server := &dns.Server{Net: network, Addr: ":" + strconv.Itoa(DNSPort), Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
			reply := failure(dns.RcodeFormatError)
			if len(query.Question) == 1 { // The server goes by the count in the header.
				reply = n.resolve(ctx, query.Question[0], maxAliases)
			}
			reply.SetRcode(query, reply.Rcode).RecursionAvailable = true
			size := dns.MinMsgSize
			if options := query.IsEdns0(); options != nil {
				size = int(options.UDPSize())
				reply.SetEdns0(dns.DefaultMsgSize, false)
			}
			if network == "tcp" {
				size = dns.MaxMsgSize
			}
			reply.Truncate(size)
			_ = w.WriteMsg(reply) // The client asks again.
		})}
		context.AfterFunc(ctx, func() { _ = server.Shutdown() })
		go func() { failed <- server.ListenAndServe() }()
	}
	return <-failed
}

func failure(code int) *dns.Msg { return &dns.Msg{MsgHdr: dns.MsgHdr{Rcode: code}} }

func (n *nameserver) resolve(ctx context.Context, question dns.Question, aliases int) *dns.Msg {
	name, domain := strings.ToLower(question.Name), dns.Fqdn(n.Domain)
	switch {
	case dns.IsSubDomain(n.Namespace+".svc."+n.hidden, name):
		return n.forward(ctx, question) // `hostname -f` gives such names in a pod whose /etc/hosts is the kubelet's.
	case dns.IsSubDomain(domain, name):
	case dns.IsSubDomain("arpa.", name):
		return n.reverse(ctx, question)
	case dns.IsSubDomain(n.hidden, name):
		return failure(dns.RcodeNameError)
	default:
		return n.forward(ctx, question)
	}
	labels := dns.SplitDomainName(strings.TrimSuffix(name, domain))
	slices.Reverse(labels)
	records, exists, err := n.records(ctx, question.Name, labels)
	if err != nil {
		klog.ErrorS(err, "Cannot answer a DNS query")
		return failure(dns.RcodeServerFailure)
	}
	reply := &dns.Msg{MsgHdr: dns.MsgHdr{Authoritative: true}}
	if !exists {
		reply.Rcode = dns.RcodeNameError
	}
	for _, record := range records {
		alias, isAlias := record.(*dns.CNAME)
		if record.Header().Rrtype == question.Qtype || isAlias {
			reply.Answer = append(reply.Answer, record)
		}
		if isAlias && question.Qtype != dns.TypeCNAME && aliases > 0 {
			rest := n.resolve(ctx, dns.Question{Name: alias.Target, Qtype: question.Qtype, Qclass: question.Qclass}, aliases-1)
			reply.Rcode, reply.Answer = rest.Rcode, append(reply.Answer, rest.Answer...)
		}
	}
	return reply
}

func (n *nameserver) forward(ctx context.Context, question dns.Question) *dns.Msg {
	query := new(dns.Msg).SetQuestion(question.Name, question.Qtype).SetEdns0(dns.DefaultMsgSize, false)
	reply, _, err := new(dns.Client).ExchangeContext(ctx, query, n.upstream)
	if err == nil && reply.Truncated {
		reply, _, err = (&dns.Client{Net: "tcp"}).ExchangeContext(ctx, query, n.upstream)
	}
	if err != nil {
		return failure(dns.RcodeServerFailure)
	}
	return &dns.Msg{MsgHdr: dns.MsgHdr{Rcode: reply.Rcode}, Answer: reply.Answer, Ns: reply.Ns}
}
