package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"apistack.dev/apistack/test/harness"
)

const (
	loadInterval = time.Second / 20
	// loadLimit ends a load whose test hangs.
	loadLimit      = 20 * time.Minute
	requestTimeout = 30 * time.Second
	configMapsPath = "/api/v1/namespaces/default/configmaps"
)

// A load is 20 requests a second, every other one a write. It goes round client-go's retries.
type load struct {
	stop func()

	mu       sync.Mutex
	sent     int
	created  []string
	failures []string
}

// startLoad sends requests with the HTTP client that client returns at the time.
func startLoad(t *testing.T, host string, client func() *http.Client) *load {
	t.Helper()
	return startLoadEvery(t, loadInterval, host, client)
}

func startLoadEvery(t *testing.T, interval time.Duration, host string, client func() *http.Client) *load {
	t.Helper()
	return every(t, interval, func(ctx context.Context, l *load, n int) { l.send(ctx, client(), host, n) })
}

// startCalls reads each of the URLs in turn.
func startCalls(t *testing.T, client *http.Client, urls ...string) *load {
	t.Helper()
	return every(t, 2*loadInterval, func(ctx context.Context, l *load, n int) {
		l.record(urls[n%len(urls)], "", request(ctx, client, http.MethodGet, urls[n%len(urls)], ""))
	})
}

func every(t *testing.T, interval time.Duration, send func(ctx context.Context, l *load, n int)) *load {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), loadLimit)
	var requests sync.WaitGroup
	l := &load{stop: func() { cancel(); requests.Wait() }}
	t.Cleanup(l.stop)
	requests.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for n := 0; ; n++ {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				requests.Go(func() { send(context.WithoutCancel(ctx), l, n) })
			}
		}
	})
	return l
}

func httpClient(t *testing.T, config *rest.Config) *http.Client {
	t.Helper()
	client, err := rest.HTTPClientFor(config)
	must(t, err)
	return client
}

func (l *load) send(ctx context.Context, client *http.Client, host string, n int) {
	method, url, name, body := http.MethodGet, host+configMapsPath+"?limit=1", "", ""
	if n%2 == 0 {
		method, url, name = http.MethodPost, host+configMapsPath, fmt.Sprintf("load-%d", n)
		body = fmt.Sprintf(`{"metadata": {"name": %q}}`, name)
	}
	l.record(method, name, request(ctx, client, method, url, body))
}

// record takes the name of what a request has created, if anything.
func (l *load) record(what, name string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent++
	if err != nil {
		l.failures = append(l.failures, fmt.Sprintf("%s %s: %v", time.Now().Format(time.StampMilli), what, err))
	} else if name != "" {
		l.created = append(l.created, name)
	}
}

func request(ctx context.Context, client *http.Client, method, url, body string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	response, err := client.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s: %s", response.Status, answer)
	}
	return err
}

// wantNoFailures checks the requests that have ended since it was last called.
func (l *load) wantNoFailures(t *testing.T, during string) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	t.Logf("%s: %d requests, %d failed", during, l.sent, len(l.failures))
	if len(l.failures) > 0 {
		t.Errorf("requests failed during %s, the first of them:\n%s", during, strings.Join(l.failures[:min(5, len(l.failures))], "\n"))
	}
	l.sent, l.failures = 0, nil
}

// wantOnlyRetryableWrites checks that all that failed since the last check are writes that were told to come back.
func (l *load) wantOnlyRetryableWrites(t *testing.T, during string) {
	t.Helper()
	l.mu.Lock()
	paused := len(l.failures)
	l.failures = slices.DeleteFunc(l.failures, func(failure string) bool { return retryableWrite.MatchString(failure) })
	t.Logf("%s: writes were refused for about %s", during, time.Duration(paused-len(l.failures))*2*loadInterval)
	l.mu.Unlock()
	l.wantNoFailures(t, during)
}

var retryableWrite = regexp.MustCompile(`POST: (429|503) .*"retryAfterSeconds"`)

// tolerateFailures forgets the failures since the last check, and waits until writes are acknowledged again.
func (l *load) tolerateFailures(t *testing.T, during string) {
	t.Helper()
	before := len(l.acknowledged())
	harness.Eventually(t, "writes to go on after "+during, func() error {
		if since := len(l.acknowledged()) - before; since < 20 {
			return fmt.Errorf("%d have", since)
		}
		return nil
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	t.Logf("%s: %d requests, %d failed", during, l.sent, len(l.failures))
	l.sent, l.failures = 0, nil
}

// acknowledged returns the names of the ConfigMaps that have been created so far.
func (l *load) acknowledged() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.created)
}

// load starts one as the stack's administrator.
func (s stack) load(t *testing.T) *load {
	t.Helper()
	return loadAs(t, s.admin(t), loadInterval)
}

func loadAs(t *testing.T, config *rest.Config, interval time.Duration) *load {
	t.Helper()
	client := httpClient(t, config)
	return startLoadEvery(t, interval, config.Host, func() *http.Client { return client })
}

// wantConfigMaps checks that the stack has every one of a load's writes.
func (s stack) wantConfigMaps(t *testing.T, names []string) {
	t.Helper()
	wantConfigMapsAs(t, s.admin(t), names)
}

func wantConfigMapsAs(t *testing.T, config *rest.Config, names []string) {
	t.Helper()
	listed, err := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps("default").List(t.Context(), metav1.ListOptions{})
	must(t, err)
	lost := sets.New(names...)
	for _, found := range listed.Items {
		lost.Delete(found.Name)
	}
	if len(lost) > 0 || len(names) == 0 {
		t.Errorf("of %d acknowledged writes, these are lost: %q", len(names), sets.List(lost))
	}
	t.Logf("checked %d acknowledged writes", len(names))
}

// finish stops the load, and returns the names of the ConfigMaps that it created.
func (l *load) finish(t *testing.T) []string {
	t.Helper()
	l.stop()
	l.wantNoFailures(t, "the end")
	if len(l.created) == 0 {
		t.Error("the load wrote nothing")
	}
	return l.created
}
