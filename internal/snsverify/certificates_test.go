package snsverify_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/hookonce/hookonce/internal/snsverify"
	"github.com/hookonce/hookonce/internal/testkit/snstest"
)

const certificateURL = origin + snstest.CertificatePath

func TestCertificateComesFromTheHostOfTheTopicsRegion(t *testing.T) {
	t.Parallel()
	for topic, origin := range map[string]string{
		"arn:aws:sns:us-east-1:123456789012:orders":            "https://sns.us-east-1.amazonaws.com",
		"arn:aws-cn:sns:cn-north-1:123456789012:orders":        "https://sns.cn-north-1.amazonaws.com.cn",
		"arn:aws-us-gov:sns:us-gov-west-1:123456789012:orders": "https://sns.us-gov-west-1.amazonaws.com",
		"arn:aws-eusc:sns:eusc-de-east-1:123456789012:orders":  "https://sns.eusc-de-east-1.amazonaws.eu",
	} {
		hosts := &web{}
		verifier := newVerifier(t, snsverify.Config{Topics: []string{topic}, Transport: hosts})
		wantVerdict(t, verifier, snstest.Notification(origin, "paid").With("TopicArn", topic).Signed().JSON(), nil)
		hosts.wantFetched(t, origin+snstest.CertificatePath)
	}
}

func TestCertificateElsewhereIsNotFetched(t *testing.T) {
	t.Parallel()
	const path = snstest.CertificatePath
	hosts := &web{}
	verifier := newVerifier(t, snsverify.Config{Transport: hosts})
	for _, url := range []string{
		"https://sns.s3-us-west-2.amazonaws.com" + path,
		"https://bucket.s3.amazonaws.com" + path,
		"https://sns.us-east-1.amazonaws.com" + path,
		"http://sns.eu-west-1.amazonaws.com" + path,
		"https://user@sns.eu-west-1.amazonaws.com" + path,
		"https://other.example/" + origin + path,
		origin + ".other.example" + path,
		origin + "@other.example" + path,
		origin + ":8443" + path,
		origin + "/?Action=GetEndpointAttributes&x=" + path,
		origin + "/uploads/.." + path,
		origin + path + "?x",
		origin + path + "\n",
		origin + "/other.pem",
		path,
	} {
		wantVerdict(t, verifier, notification().With("SigningCertURL", url).Signed().JSON(), snsverify.ErrSignature)
	}
	hosts.wantFetched(t)
}

func TestOverriddenEndpointIsTheOnlyOrigin(t *testing.T) {
	t.Parallel()
	const emulator = "http://127.0.0.1:4566"
	hosts := &web{}
	verifier := newVerifier(t, snsverify.Config{Endpoint: new(emulator + "/"), Transport: hosts})
	for _, other := range []string{origin, emulator + "0", emulator + "/bucket", "http://127.0.0.1"} {
		wantVerdict(t, verifier, snstest.Notification(other, "paid").Signed().JSON(), snsverify.ErrSignature)
	}
	wantVerdict(t, verifier, snstest.Notification(emulator+"/_aws/sns", "paid").Signed().JSON(), nil)
	hosts.wantFetched(t, emulator+"/_aws/sns"+snstest.CertificatePath)
}

func TestCertificateMustBeValidAtTheTimestamp(t *testing.T) {
	t.Parallel()
	verifier := newVerifier(t, snsverify.Config{Transport: &web{}})
	for timestamp, want := range map[string]error{
		"2025-12-31T23:59:59.999Z": snsverify.ErrSignature,
		"2026-01-01T00:00:00.000Z": nil,
		"2027-01-01T00:00:00.000Z": nil,
		"2027-01-01T00:00:01.000Z": snsverify.ErrSignature,
	} {
		wantVerdict(t, verifier, notification().With("Timestamp", timestamp).Signed().JSON(), want)
	}
}

func TestFailedFetchIsUnavailableAndNotRemembered(t *testing.T) {
	t.Parallel()
	for name, answer := range map[string]http.HandlerFunc{
		"not found": http.NotFound,
		"no answer": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"not PEM":   func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>")) },
		"a redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "https://other.example"+snstest.CertificatePath, http.StatusFound)
		},
		"too large": func(w http.ResponseWriter, r *http.Request) {
			serveCertificate(w, r)
			_, _ = w.Write(make([]byte, 32<<10))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			body := notification().Signed().JSON()
			synctest.Test(t, func(t *testing.T) {
				hosts := &web{answer: answer}
				verifier := newVerifier(t, snsverify.Config{Transport: hosts})
				wantVerdict(t, verifier, body, snsverify.ErrUnavailable)
				hosts.answer = serveCertificate
				wantVerdict(t, verifier, body, nil)
				hosts.wantFetched(t, certificateURL, certificateURL)
			})
		})
	}
}

func TestConcurrentRequestsShareAFetchThatOutlivesTheFirst(t *testing.T) {
	t.Parallel()
	body := notification().Signed().JSON()
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		hosts := &web{answer: func(w http.ResponseWriter, r *http.Request) {
			<-release
			serveCertificate(w, r)
		}}
		verifier := newVerifier(t, snsverify.Config{Transport: hosts})

		first, hangUp := context.WithCancel(t.Context())
		var requests sync.WaitGroup
		requests.Go(func() {
			if _, err := verifier.Verify(first, body); !errors.Is(err, snsverify.ErrUnavailable) {
				t.Errorf("the request that hung up got %v", err)
			}
		})
		synctest.Wait()
		for range 32 {
			requests.Go(func() { wantVerdict(t, verifier, body, nil) })
		}
		hangUp()
		synctest.Wait()
		close(release)
		requests.Wait()

		wantVerdict(t, verifier, body, nil)
		hosts.wantFetched(t, certificateURL)
	})
}

func TestCacheIsBounded(t *testing.T) {
	t.Parallel()
	hosts := &web{}
	verifier := newVerifier(t, snsverify.Config{Transport: hosts})
	signed := notification().Signed()
	var urls []string
	for i := range 65 {
		urls = append(urls, fmt.Sprintf("%s/SimpleNotificationService-%x.pem", origin, i))
	}
	urls = append(urls, urls[0])
	for _, url := range urls {
		wantVerdict(t, verifier, signed.With("SigningCertURL", url).JSON(), nil)
	}
	hosts.wantFetched(t, urls...)
}
