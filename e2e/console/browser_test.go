package console

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

// patience bounds each wait for the page.
const patience = time.Minute

// browser is a tab that shows a console. It acts with the mouse and the keyboard, as a user would.
type browser struct {
	t    *testing.T
	ctx  context.Context
	base string
}

func chromium(t *testing.T) string {
	path := os.Getenv("KLAMM_CHROMIUM")
	if path == "" {
		t.Skip("run `make test-console`")
	}
	return path
}

// newBrowser fails the test if a script throws, or if the content security policy blocks anything.
func newBrowser(t *testing.T, base string) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium(t)), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WindowSize(1360, 860),
		chromedp.StartTimeout(patience), chromedp.Env("TZ=Asia/Kolkata"))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages, watched := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(watched)
		for m, err := range messages {
			if err == nil && m.Source != "network" && (m.Type == chromedp.ConsoleException || m.Type == "error") {
				t.Errorf("the browser reports: %s (%s:%d)", m.Text, m.URL, m.Line+1)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		<-watched
	})
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	return &browser{t, ctx, base}
}

func run[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

func (b *browser) open(path string) {
	b.t.Helper()
	run(b, chromedp.Navigate(b.base+path))
	b.until("true")
}

// until waits for a condition in JavaScript, on a page whose script has started. It outlasts navigations.
func (b *browser) until(format string, args ...any) {
	b.t.Helper()
	condition := fmt.Sprintf(format, args...)
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	for retry := time.Tick(25 * time.Millisecond); ; {
		met, err := chromedp.Run(ctx, chromedp.Evaluate[bool]("!!(document.body?.dataset.ready && ("+condition+"))"))
		if met {
			return
		}
		select {
		case <-retry:
		case <-ctx.Done():
			b.t.Fatalf("gave up waiting for %s (%v); the page says:\n%.3000s", condition, err, b.text("body"))
		}
	}
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[string](fmt.Sprintf("document.querySelector(%q).innerText", selector)))
}

// sees waits until an element is visible and has the texts.
func (b *browser) sees(selector string, texts ...string) {
	b.t.Helper()
	condition := []string{"e.checkVisibility()"}
	for _, text := range texts {
		condition = append(condition, fmt.Sprintf("e.innerText.includes(%q)", text))
	}
	b.until("[...document.querySelectorAll(%q)].some(e => %s)", selector, strings.Join(condition, " && "))
}

func (b *browser) counts(selector string, want int) {
	b.t.Helper()
	b.until("document.querySelectorAll(%q).length === %d", selector, want)
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.sees(selector)
	at := run(b, chromedp.Evaluate[[2]float64](fmt.Sprintf(`(e => {
		e.scrollIntoView({block: "center"});
		const box = e.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(document.querySelector(%q))`, selector)))
	run(b, chromedp.MouseClickXY(at[0], at[1]))
}

func (b *browser) press(keys string) {
	b.t.Helper()
	run(b, chromedp.KeyEvent(keys))
}

// strike presses a key whose character the page may suppress. With press, the character is an event of its own.
func (b *browser) strike(key string) {
	b.t.Helper()
	event := input.DispatchKeyEventParams{Type: "keyDown", Key: key, Text: key}
	if _, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, event); err != nil {
		b.t.Fatal(err)
	}
}

// fill replaces the text of fields, given as name and text in turn.
func (b *browser) fill(form string, pairs ...string) {
	b.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		field := fmt.Sprintf("%s [name=%s]", form, pairs[i])
		b.click(field)
		b.until("document.activeElement.matches(%q) && !document.activeElement.select()", field)
		if _, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: pairs[i+1]}); err != nil {
			b.t.Fatal(err)
		}
	}
}

// submit opens a dialog, fills it in, and waits for the outcome.
func (b *browser) submit(dialog, outcome string, pairs ...string) {
	b.t.Helper()
	b.click("[data-open=" + dialog + "]")
	b.fill("#"+dialog, pairs...)
	b.click("#" + dialog + " button:not([type])")
	b.sees("#toast, dialog[open] .mistake", outcome)
}
