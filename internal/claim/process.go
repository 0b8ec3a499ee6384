package claim

// process names one process for good, which a PID does not: it is reused, and every container has its own.
type process struct {
	pid int
	// start is in clock ticks since boot.
	start uint64
	// realm stands for the boot and the PID namespace. Zero is a realm that nobody can look into.
	realm uint64
}

// State says what has become of the process behind an entry.
type State int

const (
	// Unseen is a process in another PID namespace, one that /proc hides, or one without a record.
	Unseen State = iota
	// Running means that the entry's PID is that very process, as the caller numbers them.
	Running
	// Ended means that the process is gone. A holder's descriptor is then open in something it started.
	Ended
)

// State looks the entry's process up.
func (e Entry) State() State { return e.process.state() }
