// Trims the object on each line of input. See tests/suite/trimming.rs.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"

	"retryd/internal/trim"
)

func main() {
	kinds := map[string]trim.Kind{"pod": trim.Pod, "pod to patch": trim.PodToPatch, "host": trim.Host, "event": trim.Event}
	for input := json.NewDecoder(os.Stdin); input.More(); {
		var line struct {
			Kind   string
			Object json.RawMessage
		}
		if err := input.Decode(&line); err != nil {
			log.Fatal(err)
		}
		text, err := kinds[line.Kind].Text(line.Object)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(text)
	}
}
