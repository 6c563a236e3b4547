package provider_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hookonce/hookonce/internal/provider"
)

// The vector is that of the Standard Webhooks libraries. Its time has passed, so the clock is a fake one.
func TestStandardWebhooksVectorInBothHeaderFamilies(t *testing.T) {
	const secret, body = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", `{"test": 2432232314}`
	scheme := provider.Schemes["standard"]
	for _, family := range []string{"webhook-", "svix-"} {
		synctest.Test(t, func(t *testing.T) {
			header := http.Header{}
			header.Set(family+"id", "msg_p5jXN8AQM9LWM0D4loKWxJek")
			header.Set(family+"timestamp", "1614265330")
			header.Set(family+"signature", "v1,b3RoZXI= v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=")
			for _, step := range []struct {
				offset time.Duration
				want   string
			}{{-6 * time.Minute, "in the future"}, {0, ""}, {6 * time.Minute, "five minutes old"}} {
				time.Sleep(time.Until(time.Unix(1614265330, 0).Add(step.offset)))
				err := scheme.Verify(header, []byte(body), secret)
				if (err == nil) != (step.want == "") || err != nil && !strings.Contains(err.Error(), step.want) {
					t.Errorf("%s at %s: got %v, want %q", family, step.offset, err, step.want)
				}
			}
			if e, err := scheme.Read(header, []byte(body)); err != nil || e.ID != "msg_p5jXN8AQM9LWM0D4loKWxJek" || e.Type != "message" {
				t.Errorf("%s: read %+v, %v", family, e, err)
			}
		})
	}
}

func TestParseRefusesWithoutRepeatingASecret(t *testing.T) {
	for text, want := range map[string]string{
		"hush":                           "entry 1 is not NAME=SCHEME:SECRET",
		"code=github:two hush":           "entry 2 is not NAME=SCHEME:SECRET",
		"Code=github:hush":               "lower-case",
		"a:b=github:hush":                "lower-case",
		"a/b=github:hush":                "lower-case",
		"stripe=github:hush":             "could pass for",
		"task=github:hush":               "could pass for",
		"a=github:hush a=shopify:hush":   "named twice",
		"a=github:hush,b=shopify:hush":   "not by commas",
		"a=github:":                      "empty",
		"a=github:,":                     "empty",
		"a=github:SECRET":                "placeholder",
		"a=github:hush,ssm:/path":        "must stand alone",
		"a=standard:hush":                "whsec_ and base64",
		"a=standard:whsec_":              "whsec_ and base64",
		"a=standard:v1,whsec_aHVzaA==":   "whsec_ and base64",
		"a=standard:whsec_hush-not-b64!": "whsec_ and base64",
	} {
		sources, err := provider.Parse(text)
		if err == nil {
			_, err = sources[0].ParseSecrets(sources[0].Secrets)
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAGitHubPatternThatCannotMatchIsRefused(t *testing.T) {
	source := provider.Source{Name: "code", Scheme: provider.Schemes["github"]}
	for pattern, want := range map[string]string{
		"code:issues": "write code:issues.* ", "code:pull_request": "write code:pull_request.* ", "code:push.*": "write code:push",
		"code:push": "", "code:issues.*": "", "code:issues.opened": "", "code:*": "", "code:*.opened": "", "code:newer*": "", "*": "", "clerk:issues": "",
	} {
		if err := source.CheckPattern(pattern); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", pattern, err, want)
		}
	}
}
