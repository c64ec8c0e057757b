package history

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
)

// resourceWatches returns the resources whose guards are in shadow, by name.
func resourceWatches(resources map[string]config.Resource) (all []Watch) {
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		if r := resources[name]; r.Shadow && r.HasGuards() {
			guards := describeGuards(r)
			all = append(all, Watch{Resource: name, Guards: guards, series: resourceSeries, own: digest(name, guards)})
		}
	}
	return all
}

// describeGuards writes them as the policy would, with every default. A series is
// stored under this text, so changed guards start afresh, and it must not change between versions.
func describeGuards(r config.Resource) string {
	var guards []string
	if r.Timeout > 0 {
		guards = append(guards, "timeout: "+r.Timeout.String())
	}
	if b := r.Breaker; b != nil {
		guards = append(guards, fmt.Sprintf("breaker: {failures: %d, cooldown: %v, min_principals: %d}", b.Failures, b.Cooldown, b.MinPrincipals))
	}
	if r.MaxInFlight > 0 {
		guards = append(guards, fmt.Sprint("max_in_flight: ", r.MaxInFlight))
	}
	if r.AutoInFlight {
		guards = append(guards, "max_in_flight: auto")
	}
	if r.Queue.Wait > 0 {
		guards = append(guards, "queue: "+r.Queue.String())
	}
	return strings.Join(guards, ", ")
}

// resourceSeries is where the counts of all resources are stored. No budget can
// have the name. A resource's own can be any text, so it is only hashed.
const resourceSeries = "[resource]"

// guarded is a resource under some guards, as describeGuards gives them.
type guarded struct{ resource, guards string }

// CountGuarded counts what a resource's guards in shadow made of a request. It never
// waits for the database.
func (h *History) CountGuarded(resource string, guards config.Resource, who weir.Principal, outcome weir.Outcome) {
	of := guarded{resource, describeGuards(guards)}
	h.mu.Lock()
	s := h.resources[of] // nil if a reload has changed the guards since the request began
	h.mu.Unlock()
	s.count(outcome, new(KeyOf(who)))
}
