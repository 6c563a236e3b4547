package console

import (
	"iter"
	"net/http"
	"time"

	"github.com/hookonce/hookonce/cmd/internal/ops"
)

// retryWait is how long a page waits for a worker's outcome.
const retryWait = 5 * time.Second

func (c *console) retryEvent(r *http.Request) (reply, error) {
	return outcome("/event", c.stack.RetryEvents(r.Context(), ops.EventChoice{Names: []string{r.FormValue("id")}}, retryWait))
}

func (c *console) dismissEvent(r *http.Request) (reply, error) {
	return outcome("/event", c.stack.DismissEvents(r.Context(), ops.EventChoice{Names: []string{r.FormValue("id")}}))
}

func (c *console) retryEffect(r *http.Request) (reply, error) {
	return c.changeEffect(r, func(e effectPage, choice ops.EffectChoice) (reply, error) {
		if e.MayHaveArrived() && r.PostFormValue("again") == "" {
			return nil, notDone("This email may have arrived. Tick the box to send it again all the same.")
		}
		return outcome("/effect", c.stack.RetryEffects(r.Context(), choice, ops.Retry{}))
	})
}

func (c *console) dismissEffect(r *http.Request) (reply, error) {
	return c.changeEffect(r, func(_ effectPage, choice ops.EffectChoice) (reply, error) {
		return outcome("/effect", c.stack.DismissEffects(r.Context(), choice))
	})
}

// changeEffect acts only on the state that the operator saw, so that a second click or an old tab
// cannot send an email once more.
func (c *console) changeEffect(r *http.Request, change func(effectPage, ops.EffectChoice) (reply, error)) (reply, error) {
	c.changing.Lock()
	defer c.changing.Unlock()
	e, err := c.readEffect(r)
	if err != nil {
		return nil, err
	}
	if e.Seen() != r.PostFormValue("seen") {
		return nil, notDone("The effect has changed since that page was loaded, and is " + e.State + " now. Go back and reload it.")
	}
	return change(e, ops.EffectChoice{IDs: []string{e.ID}})
}

// outcome leads back to the page of the one item that was to change.
func outcome(path string, changes iter.Seq2[ops.Change, error]) (reply, error) {
	done, _, err := ops.Take(changes, 0)
	if err != nil {
		return nil, err
	}
	if done[0].Outcome == ops.Refused || done[0].Outcome == ops.Skipped {
		return nil, notDone(done[0].ID + ": " + done[0].Detail)
	}
	return pageOf(path, done[0].ID, done[0].Outcome), nil
}

func notDone(why string) problem { return problem{http.StatusConflict, "Nothing was done", why} }
