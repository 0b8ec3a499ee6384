package claim

import (
	"fmt"
	"os/user"
	"strconv"
	"strings"
	"time"

	"github.com/gpupin/gpupin/internal/text"
)

// Who names the entry's process for a message, as in "pid 4242 (python, user 1000, for 3m0s)".
// The text is safe to print.
func (e Entry) Who() string {
	if e.PID == 0 {
		return "a process that has not given its name"
	}
	name := "user " + strconv.Itoa(e.UID)
	if account, err := user.LookupId(strconv.Itoa(e.UID)); err == nil {
		name = account.Username
	}
	who := fmt.Sprintf("pid %d (%s, %s, for %s)",
		e.PID, text.Safe(e.Command), text.Safe(name), max(0, time.Since(e.Since)).Round(time.Second))
	switch {
	case e.process.realm != 0 && self().realm != 0 && e.process.realm != self().realm:
		return who + " in another PID namespace"
	case e.State() == Ended:
		return "something left running by " + who
	}
	return who
}

// Describe says what the entries do to a card, as in "held alone by pid 4242 (...)".
func Describe(entries []Entry) string {
	const most = 3
	var parts []string
	for _, e := range entries[:min(len(entries), most)] {
		var verb string
		switch {
		case e.Waiting:
			verb = "awaited first"
		case e.Exclusive:
			verb = "held alone"
		case e.Reserve > 0:
			verb = "booked for " + text.Size(e.Reserve)
		default:
			verb = "shared"
		}
		parts = append(parts, verb+" by "+e.Who())
	}
	if len(entries) > most {
		parts = append(parts, fmt.Sprintf("claimed by %d more", len(entries)-most))
	}
	return text.List(parts)
}

// Obstacles words what is in the way on several GPUs. Those with the same obstacle are named together.
type Obstacles struct {
	// predicates are in the order in which they first came, and names has the first GPU of each.
	predicates, names []string
	rows              map[string][]int
}

// Add notes that the GPU with that row and name is, or has, what the predicate says.
func (o *Obstacles) Add(row int, name, predicate string) {
	if o.rows == nil {
		o.rows = map[string][]int{}
	}
	if o.rows[predicate] == nil {
		o.predicates, o.names = append(o.predicates, predicate), append(o.names, name)
	}
	o.rows[predicate] = append(o.rows[predicate], row)
}

func (o *Obstacles) String() string {
	const most = 8
	var parts []string
	for i, predicate := range o.predicates[:min(len(o.predicates), most)] {
		if rows := o.rows[predicate]; len(rows) > 1 {
			parts = append(parts, "each of GPUs "+text.List(rows)+" "+predicate)
		} else {
			parts = append(parts, "GPU "+o.names[i]+" "+predicate)
		}
	}
	if len(o.predicates) > most {
		parts = append(parts, `"gpupin ps" shows the rest`)
	}
	return strings.Join(parts, "; ")
}
