package admin

import (
	"net/url"
	"reflect"
	"strings"
	"testing"
)

func TestValuesAreReadAsTypedOrPrinted(t *testing.T) {
	acme := map[string]string{"org": "Acme Corp"}
	for typed, want := range map[string]Who{
		`org=Acme Corp`:                       {Values: acme},
		` org = Acme Corp `:                   {Values: acme},
		`org="Acme Corp"`:                     {Values: acme},
		`org=“Acme Corp”`:                     {Values: acme},
		`org=Acme, Inc. plan=pro`:             {Values: map[string]string{"org": "Acme, Inc.", "plan": "pro"}},
		`org="a plan=b", token=c==`:           {Values: map[string]string{"org": "a plan=b", "token": "c=="}},
		`person="Ann Lee" value.person=other`: {Person: "Ann Lee", Values: map[string]string{"value.person": "other"}},
	} {
		got, err := whoIn(url.Values{"values": {typed}})
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s is read as %+v, %v", typed, got, err)
		}
		again, err := whoIn(url.Values{"values": {got.Typed()}})
		if err != nil || !reflect.DeepEqual(again.Values, want.Values) {
			t.Errorf("%s is shown as %s, which is read as %+v, %v", typed, got.Typed(), again, err)
		}
	}
	for typed, want := range map[string]string{`acme`: "has no name", `org="Acme`: "no closing quotation mark", `org=a org=b`: "given twice"} {
		if _, err := whoIn(url.Values{"values": {typed}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", typed, err)
		}
	}
}
