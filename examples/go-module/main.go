// Wordcount counts the words in its arguments.
package main

import (
	"fmt"
	"os"
	"strings"

	"example.com/plural"
	"example.com/wordkit"
)

func describe(text string) string {
	count := 0
	for range wordkit.Split(text) {
		count++
	}
	return plural.Count(count, "word")
}

func main() {
	fmt.Println(describe(strings.Join(os.Args[1:], " ")))
}
