package main

import "testing"

func TestDescribe(t *testing.T) {
	for text, want := range map[string]string{"": "0 words", "go": "1 word", "plan, then run": "3 words"} {
		if got := describe(text); got != want {
			t.Errorf("describe(%q) = %q, want %q", text, got, want)
		}
	}
}
