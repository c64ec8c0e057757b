package e2e

import (
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/weir/weir/internal/testenv"
)

const byUserHeader = "trusted_proxies: [127.0.0.1]\nidentity: [{header: {person: X-User, from: [127.0.0.1]}}]"

// answerWithPath answers /500 with a 500, and so on.
func answerWithPath(w http.ResponseWriter, r *http.Request) {
	if code, err := strconv.Atoi(r.URL.Path[1:]); err == nil {
		w.WriteHeader(code)
	}
}

func TestOneCallerOpensTheBreakerOnlyForItself(t *testing.T) {
	t.Parallel()
	// The cooldown is not the default, so that it cannot end during the test.
	g := start(t, setup{policy: limited("1000/hour", byUserHeader, "resources: {default: {breaker: {cooldown: 1h}}}"), upstream: http.HandlerFunc(answerWithPath)})
	for _, c := range []struct {
		caller []string
		draws  int
	}{
		{[]string{"X-User", "mallory"}, 500},
		{nil, 501},
		// However many addresses a keyless caller has.
		{[]string{"X-Forwarded-For", "192.0.2.1"}, 501},
		{[]string{"X-Forwarded-For", "192.0.2.2"}, 501},
	} {
		for range 5 {
			wantStatus(t, g.get("/"+strconv.Itoa(c.draws), c.caller...), c.draws)
		}
		wantGuarded(t, g.get("/", c.caller...), http.StatusServiceUnavailable)
	}
	for i := range 176 {
		wantStatus(t, g.get("/", "X-User", strconv.Itoa(i%8)), http.StatusOK)
	}
	wantText(t, g.get("/", "X-User", "mallory").body, "Your requests to the resource keep failing")
	g.wantMetric(0, "weir_breaker_open")
	g.wantMetric(4, "weir_breaker_open_principals")
	g.WaitFor("breaker opened for one principal", "person=mallory")

	for _, user := range []string{"a", "b", "a", "b", "c"} {
		wantStatus(t, g.get("/500", "X-User", user), http.StatusInternalServerError)
	}
	wantGuarded(t, g.get("/", "X-User", "d"), http.StatusServiceUnavailable)
	g.wantMetric(1, "weir_breaker_open")

	g.reload(limited("1000/hour", byUserHeader, "routes: [{match: /**, resource: old}]", "resources: {old: {breaker: {cooldown: 1h, min_principals: 1}}}"))
	for range 5 {
		g.get("/500", "X-User", "mallory")
	}
	wantGuarded(t, g.get("/", "X-User", "d"), http.StatusServiceUnavailable)
}

// A grpcRig is a gRPC client, a gateway, and a server that ends each call as its method says.
type grpcRig struct {
	*gateway
	conn    *grpc.ClientConn
	reached atomic.Int64
}

// startGRPC serves methods such as /headers/14, /trailers/14 or /message/14, whose status
// is that code and comes alone, after the headers, or after a message. /stream/0 never ends.
func startGRPC(t *testing.T, breaker string) *grpcRig {
	rig := new(grpcRig)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, s grpc.ServerStream) error {
		rig.reached.Add(1)
		method, _ := grpc.MethodFromServerStream(s)
		how, number, _ := strings.Cut(method[1:], "/")
		switch how {
		case "trailers":
			_ = s.SendHeader(nil)
		case "message":
			_ = s.SendMsg(new(emptypb.Empty))
		case "stream":
			_ = s.SendMsg(new(emptypb.Empty))
			<-s.Context().Done()
		}
		code, _ := strconv.ParseUint(number, 10, 32)
		return status.Error(codes.Code(code), "from the upstream")
	}))
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.Serve(socket) }()
	t.Cleanup(server.Stop)

	policy := limited("100000/hour", byUserHeader, "resources: {default: {breaker: "+breaker+"}}")
	rig.gateway = start(t, setup{policy: policy, args: []string{"--upstream", "h2c://" + socket.Addr().String()}})
	rig.conn, err = grpc.NewClient("passthrough:///"+strings.TrimPrefix(rig.url, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = rig.conn.Close() })
	return rig
}

func (r *grpcRig) call(user, method string) error {
	return r.conn.Invoke(metadata.AppendToOutgoingContext(r.t.Context(), "x-user", user), method, new(emptypb.Empty), new(emptypb.Empty))
}

func TestGRPCFailuresOpenTheBreaker(t *testing.T) {
	t.Parallel()
	rig := startGRPC(t, "{failures: 3, cooldown: 1h}")
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		want := int64(6)
		switch code {
		case codes.Unknown, codes.DeadlineExceeded, codes.Unimplemented, codes.Internal, codes.Unavailable, codes.DataLoss:
			want = 3
		}
		for _, how := range []string{"headers", "trailers", "message"} {
			method := "/" + how + "/" + strconv.Itoa(int(code))
			rig.reached.Store(0)
			var last error
			for range 6 {
				last = rig.call(method, method) // each is a principal of its own
			}
			if got := rig.reached.Load(); got != want || want == 3 && status.Code(last) != codes.Unavailable {
				t.Errorf("%d calls to %s reached the upstream, want %d. The last got %v", got, method, want, last)
			}
			if err := rig.call("ann", "/message/0"); err != nil {
				t.Fatalf("after %s, another caller got %v", method, err)
			}
		}
	}
}

func TestAGRPCStreamThatLastsIsAGoodProbe(t *testing.T) {
	t.Parallel()
	rig := startGRPC(t, "{failures: 1, cooldown: 10ms, min_principals: 1}")
	_ = rig.call("ann", "/trailers/14")
	rig.wantMetric(1, "weir_breaker_open")
	testenv.Eventually(t, "a stream to get a message", func() bool {
		stream, err := rig.conn.NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true}, "/stream/0")
		return err == nil && stream.CloseSend() == nil && stream.RecvMsg(new(emptypb.Empty)) == nil
	})
	rig.wantMetric(0, "weir_breaker_open")
}
