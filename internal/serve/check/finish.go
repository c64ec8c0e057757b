package check

import (
	"errors"
	"net/http"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/wire/jsonbody"
)

// maxFinishBody has room for the ticket of any call that /v1/decide takes.
const maxFinishBody = 2 << 20

// finish serves POST /v1/finish.
func (c call) finish(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Ticket   string `json:"ticket"`
		Status   int    `json:"status"`
		Cost     *int   `json:"cost"`
		Unserved bool   `json:"unserved"`
	}
	refuse := func(status int, why string) { fail(w, r, status, "Nothing was finished: "+why+".") }
	if status, err := jsonbody.Read(w, r, maxFinishBody, &body); err != nil {
		refuse(status, err.Error())
		return
	}
	pending, err := c.snapshot.Limiter.Resume(body.Ticket)
	switch {
	case err != nil:
		refuse(http.StatusBadRequest, "give the ticket that /v1/decide returned")
		return
	case body.Status != 0 && (body.Status < 100 || body.Status > 599):
		refuse(http.StatusBadRequest, "status must be from 100 to 599, or be left out if there was no answer")
		return
	case body.Cost == nil:
	case *body.Cost < 0 || int64(*body.Cost) > algorithm.MaxQuota:
		refuse(http.StatusBadRequest, "cost must be a whole number from 0 to 1000000000000")
		return
	default:
		pending.SetCost(*body.Cost)
	}
	if body.Unserved {
		err = pending.FinishUnserved(r.Context(), body.Status)
	} else {
		err = pending.Finish(r.Context(), body.Status)
	}
	if errors.Is(err, weir.ErrTicketGone) {
		refuse(http.StatusGone, "the cost was not charged, because the ticket is over 10 minutes old, has been finished already, or is from a node that shares no store with this one")
		return
	}
	if err != nil {
		w.Header().Set("Retry-After", "1")
		fail(w, r, http.StatusServiceUnavailable, "The store is unavailable. Sending this again is safe.")
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
