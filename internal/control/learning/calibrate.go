package learning

import (
	"context"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/traffic/calibrate"
	"github.com/weir/weir/internal/traffic/report"
)

// A Calibration is what the demand recommends. It is not to be modified.
type Calibration struct {
	*calibrate.Result
	// Policy is the node's file with the recommendations in shadow, or empty if that cannot be written.
	Policy string `json:"policy,omitempty"`
}

// remembered is the latest Calibration. It stands for ten times as long as it took, so
// that asking again and again takes a small share of a node that is serving requests.
type remembered struct {
	*Calibration
	limiter  *weir.Limiter
	headroom float64
	until    time.Time
}

// Calibrate reads the fleet's demand under a node's policy. A headroom of 0 is the default.
// Other nodes' latest minute is not yet part of it.
func (l *Learner) Calibrate(ctx context.Context, file *config.File, limiter *weir.Limiter, headroom float64) (*Calibration, error) {
	select {
	case l.calibrating <- struct{}{}:
		defer func() { <-l.calibrating }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	began := time.Now()
	if r := l.latest; r.limiter == limiter && r.headroom == headroom && began.Before(r.until) {
		return r.Calibration, nil
	}
	if err := l.Write(ctx); err != nil {
		return nil, err
	}
	opts := calibrate.Options{Headroom: headroom, BehindGateway: file.BehindGateway()}
	if !file.Learns {
		opts.Policy = new(limiter.Policy()) // which has the registry's overrides too
	}
	result, err := calibrate.Live(ctx, l.hours(ctx), opts)
	if err != nil {
		return nil, err
	}
	policy, err := report.Policy(file.AsText(), file.Path, result)
	if err != nil {
		result.Warnings = append(result.Warnings, "The policy cannot be rewritten, so make these changes by hand: "+err.Error())
	}
	l.latest = remembered{&Calibration{result, string(policy)}, limiter, headroom, time.Time{}}
	if took := time.Since(began); took > time.Second {
		l.latest.until = began.Add(10 * took)
	}
	return l.latest.Calibration, nil
}
