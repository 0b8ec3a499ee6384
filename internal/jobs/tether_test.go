package jobs

import (
	"os"
	"testing"
)

func TestJobRunsOnlyIfItsGateOpens(t *testing.T) {
	for _, opens := range []bool{false, true} {
		t.Chdir(t.TempDir())
		g, err := newGate()
		must(t, err)
		p, err := spawn(g.before([]string{shell, "-c", "echo x >ran"}), os.Environ(), g.job, os.Stderr, os.Stderr)
		must(t, err)
		if opens {
			g.open()
		}
		g.close()
		<-p.exited
		p.tether.cut()
		if ran := contentOf("ran") != ""; ran != opens {
			t.Errorf("the gate opens: %v; the job ran: %v", opens, ran)
		}
	}
}
