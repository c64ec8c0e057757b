package weir_test

import (
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/storetest"
	"github.com/weir/weir/internal/promisetest"
	"github.com/weir/weir/internal/testenv"
)

func TestPromises(t *testing.T) {
	if testenv.Racing() { // which is ten times as slow
		storetest.SetCases(t, 5)
	}
	promisetest.Run(t, func(*testing.T, *storetest.Clock) weir.Store { return nil })
}
