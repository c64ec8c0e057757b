package admin

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/internal/chart"
	"github.com/weir/weir/internal/control/learning"
	"github.com/weir/weir/internal/traffic/calibrate"
)

func (c *call) calibration() (*learning.Calibration, error) {
	headroom, err := strconv.ParseFloat(cmp.Or(c.query("headroom"), "1.4"), 64)
	switch {
	case err != nil || !(headroom >= 1 && headroom <= 100):
		return nil, invalid("the headroom is a factor from 1 to 100, such as 1.4")
	case !c.Node.HasPolicy():
		return nil, refusal{http.StatusConflict, errors.New("this weir has only Envoy's files, whose rules it does not calibrate")}
	}
	found, err := c.Learner.Calibrate(c.ctx, c.file, c.limiter, headroom)
	if errors.Is(err, calibrate.ErrNoDemand) {
		err = refusal{http.StatusConflict, err}
	}
	return found, err
}

type limitsPage struct {
	*learning.Calibration
	// Absent says why there is no Calibration.
	Absent string
	Cards  []limitCard
	// Edit is nil if nothing is to change.
	Edit *policyEdit
}

type limitCard struct {
	calibrate.Titled
	Chart chart.Chart
	// Refusing has whom the limit now refuses, and whom the recommended one would.
	Refusing []refusedCallers
}

// refusedCallers are the first few of a list, and the Rest on request. Unlisted are too many to keep.
type refusedCallers struct {
	Heading     string
	Shown, Rest []calibrate.CallerRefusals
	Unlisted    int64
}

func (c *limitCard) addRefused(heading string, cost *calibrate.Cost) {
	if cost != nil && len(cost.Most) > 0 {
		shown := min(len(cost.Most), fitBesideChart)
		c.Refusing = append(c.Refusing, refusedCallers{heading, cost.Most[:shown], cost.Most[shown:], int64(cost.PrincipalsRefused - len(cost.Most))})
	}
}

func (c *call) limitsPage() (view, error) {
	page := new(limitsPage)
	v := view{Page: "limits", Title: "Limits", Data: page}
	var err error
	page.Calibration, err = c.calibration()
	if errors.As(err, new(refusal)) {
		_, page.Absent = c.explain(err)
		return v, nil
	} else if err != nil {
		return v, err
	}
	for _, f := range page.Findings() {
		card := limitCard{Titled: f, Chart: demandChart(f.Finding)}
		card.addRefused("The limit now refuses", f.InForce)
		if f.Changed {
			card.addRefused("The recommended one would refuse", &f.Cost)
		}
		page.Cards = append(page.Cards, card)
	}
	changes := slices.ContainsFunc(page.Cards, func(card limitCard) bool { return card.Changed })
	if policy := []byte(page.Policy); changes && len(policy) > 0 && page.Policy != string(c.file.AsText()) {
		page.Edit = newEdit(c.file, policy, "limits", digestOf(policy), "headroom", c.query("headroom"))
	}
	return v, nil
}

// demandChart draws the limits across the peaks. Those that were set aside may go off its top.
func demandChart(f *calibrate.Finding) (c chart.Chart) {
	d, step := f.Demand, time.Duration(f.Timeline.StepSeconds)*time.Second
	c.XTicks, c.ColumnWidth = chart.TimeTicks(f.Timeline.Start, step*time.Duration(len(d.Peaks)), 5), 100/chart.Percent(len(d.Peaks))
	needed := max(slices.Max(d.OrdinaryPeaks), d.Recommended, d.Current)
	y := c.ScaleY(max(needed, min(slices.Max(d.Peaks), 2*needed)), 4)
	c.Shapes = []chart.Shape{{Class: "allowed"}, {Class: "would"}}
	for i, ordinary := range d.OrdinaryPeaks {
		label := f.Timeline.Start.Add(time.Duration(i)*step).Format("2 Jan 15:04:05") + ": the busiest ordinary caller reached " + number(int64(ordinary))
		if d.Peaks[i] > ordinary {
			label += ", and one who is set aside " + number(int64(d.Peaks[i]))
		}
		c.AddBar(label, int64(ordinary), int64(min(d.Peaks[i], c.Top)-ordinary))
	}
	if d.Current > 0 {
		c.Limits = append(c.Limits, chart.Tick{At: y(d.Current), Label: "now " + number(int64(d.Current)), Class: "current"})
	}
	if d.Recommended > 0 && d.Recommended != d.Current {
		c.Limits = append(c.Limits, chart.Tick{At: y(d.Recommended), Label: "recommended " + number(int64(d.Recommended)), Class: "recommended"})
	}
	return c
}
