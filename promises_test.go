package weir_test

import (
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/storetest"
	"github.com/weir/weir/internal/promisetest"
)

func TestPromises(t *testing.T) {
	promisetest.Run(t, func(*testing.T, *storetest.Clock) weir.Store { return nil })
}
