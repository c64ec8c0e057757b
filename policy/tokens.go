package policy

// Tokens are what a language model's answer has cost. Each token is in one of the four counts.
type Tokens struct {
	Model string `json:"model,omitempty"`
	// Input leaves out what the provider read from its cache, which is Cached.
	Input  int64 `json:"input"`
	Cached int64 `json:"cached"`
	Output int64 `json:"output"`
	// Estimated are those that the answer did not report.
	Estimated int64 `json:"estimated"`
}

// Total returns the cost.
func (t Tokens) Total() int64 { return t.Input + t.Cached + t.Output + t.Estimated }
