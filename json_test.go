package gpupin

import (
	"encoding/json"
	"testing"
)

func TestJSONKeepsIdentity(t *testing.T) {
	closed := card(9, "closed", 0)
	closed.Index = NoIndex
	for _, gpu := range append(zoo().GPUs, closed) {
		data, err := json.Marshal(gpu)
		if err != nil {
			t.Fatal(err)
		}
		var back GPU
		if err := json.Unmarshal(data, &back); err != nil {
			t.Fatal(err)
		}
		again, _ := json.Marshal(back)
		if back.ID() != gpu.ID() || back.Index != gpu.Index || string(again) != string(data) {
			t.Errorf("%s\ncame back as\n%s", data, again)
		}
	}
}
