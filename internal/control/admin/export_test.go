package admin

// APIRoutes returns the pattern of every route of the API.
func APIRoutes() (patterns []string) {
	for _, r := range apiRoutes {
		patterns = append(patterns, r.pattern)
	}
	return patterns
}

// PageRoutes returns the pattern of every page and form behind the sign-in.
func PageRoutes() (patterns []string) {
	for _, r := range pageRoutes {
		patterns = append(patterns, r.pattern)
	}
	return patterns
}
