//go:build unix

package e2e

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testenv"
)

const sdksFolder = "testdata/sdks"

// An sdkCall is what drive.js saw of one call.
type sdkCall struct {
	Statuses []int // of each attempt
	Text     string
	Error    struct{ Class, Message, Type, Code string }
}

// driveSDK returns the calls by their labels. An SDK that sleeps through a long wait fails the test.
func driveSDK(t *testing.T, node, sdk string, m servedModel) (calls map[string]sdkCall) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*testenv.Patience)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, node, "drive.js", sdk, m.url, m.upstream.URL, m.key)
	cmd.Dir = sdksFolder
	cmd.Stderr = &stderr
	cmd.Env = []string{"HOME=" + t.TempDir()} // so the SDKs find none of the developer's keys and settings
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &calls)
	}
	if err != nil {
		t.Fatalf("drive.js: %v\n%s%s", err, out, &stderr)
	}
	return calls
}

func needSDK(t *testing.T, sdk string) {
	t.Helper()
	if _, err := os.Stat(filepath.Join(sdksFolder, "node_modules", sdk)); err == nil {
		return
	}
	stop := t.Skipf
	if os.Getenv("WEIR_TEST_STRICT") == "1" {
		stop = t.Fatalf
	}
	stop("%s is not installed: run npm ci --ignore-scripts in e2e/%s, as scripts/test does", sdk, sdksFolder)
}

func TestProvidersSDKs(t *testing.T) {
	t.Parallel()
	for sdk, apis := range map[string][]string{
		"openai": {"chat", "responses"}, "openai-6": {"chat", "responses"}, "@anthropic-ai/sdk": {"messages"},
	} {
		t.Run(sdk, func(t *testing.T) {
			t.Parallel()
			node := testenv.Program(t, "node")
			needSDK(t, sdk)
			m := serveModel(t)
			calls := driveSDK(t, node, sdk, m)

			wantAnswer := func(label string, statuses ...int) {
				t.Helper()
				if c := calls[label]; c.Text != providerText || !slices.Equal(c.Statuses, statuses) {
					t.Errorf("%s: got %+v, want the provider's text after %v", label, c, statuses)
				}
			}
			wantError := func(label, class, message string, statuses ...int) {
				t.Helper()
				if c := calls[label]; c.Error.Class != class || !strings.Contains(c.Error.Message, message) || !slices.Equal(c.Statuses, statuses) {
					t.Errorf("%s: got %+v, want %s with %q after %v", label, c, class, message, statuses)
				}
			}
			for _, api := range apis {
				wantAnswer(api+" whole", 200)
				wantAnswer(api+" streamed", 200)
				wantAnswer(api+" cancelled in the stream", 200)
				wantError(api+" cancelled before the headers", "APIUserAbortError", "")
			}
			wantError("refused for a second", "RateLimitError", "The limit of 1/second is used up.", 429)
			wantAnswer("retried after a second", 429, 200)
			wantError("with a wrong key", "AuthenticationError", "This request needs a valid credential.", 401)
			wantAnswer("spending the quota", 200)
			wantError("refused for a month", "RateLimitError", "The limit of "+tokenLimit+" is used up.", 429)
			if got := calls["refused for a month"].Error.Type; got != "rate_limit_error" {
				t.Errorf("the refusal's type is %q", got)
			}

			if sum := m.awaitExactTokens(); sum < tokenQuota {
				t.Errorf("the provider made only %d tokens", sum)
			}
		})
	}
}
