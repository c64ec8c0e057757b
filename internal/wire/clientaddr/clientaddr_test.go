package clientaddr

import (
	"net/netip"
	"testing"
)

// Whatever a caller writes ahead of the entry that its proxy appends, that
// entry is the address.
func FuzzLastUntrusted(f *testing.F) {
	for _, seed := range []string{"", "198.51.100.1", "[::1", `for="[2001:db8::1]:80";by=x`, "10.0.0.9,,", "\"", "fe80::1%eth0"} {
		f.Add(seed)
	}
	trusted := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	proxy, client := netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("203.0.113.7")
	f.Fuzz(func(t *testing.T, claim string) {
		for _, lines := range [][]string{{claim + ", 203.0.113.7"}, {claim, "203.0.113.7, 10.0.0.2"}} {
			if got := LastUntrusted(trusted, proxy, lines); got != client {
				t.Errorf("%q gives %v", lines, got)
			}
		}
		if got := LastUntrusted(trusted, proxy, []string{claim}); !got.IsValid() || got != got.Unmap().WithZone("") {
			t.Errorf("%q gives %v", claim, got)
		}
	})
}
