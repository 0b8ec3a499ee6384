package claim

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gpupin/gpupin/internal/environ"
)

// Variable names the environment variable that lists the claims which a process runs within, outermost first.
const Variable = "GPUPIN_CLAIM"

// deepestNest bounds the variable for a job that keeps starting itself anew.
const deepestNest = 32

// nest knows the claims that this process runs within.
type nest struct {
	ids []ID
	// ancestors finds them too when something between has cleared the environment, as sudo does.
	ancestors func() []process
}

func nestOf(env environ.Env) nest {
	return nest{
		ids:       parseIDs(env[Variable]),
		ancestors: sync.OnceValue(func() []process { return ancestry(os.Getpid()) }),
	}
}

func (n nest) within(holder Entry) bool {
	return slices.Contains(n.ids, holder.ID) || holder.handed && slices.Contains(n.ancestors(), holder.process)
}

func (n nest) parent() ID {
	if len(n.ids) == 0 {
		return 0
	}
	return n.ids[len(n.ids)-1]
}

// with returns the value of Variable for a process within this nest and the claim id.
func (n nest) with(id ID) string {
	var text []byte
	for _, outer := range n.ids[max(0, len(n.ids)-deepestNest+1):] {
		text = append(strconv.AppendUint(text, uint64(outer), 16), ',')
	}
	return string(strconv.AppendUint(text, uint64(id), 16))
}

func parseIDs(value string) []ID {
	var ids []ID
	for word := range strings.SplitSeq(value, ",") {
		if id, err := strconv.ParseUint(word, 16, idBits); err == nil && id != 0 {
			ids = append(ids, ID(id))
		}
	}
	return ids
}
