package jobs

import (
	"fmt"
	"strings"
	"time"
)

// progress is the state of a run at one moment.
//
// The bar is drawn here, because every library for one compiles regular expressions or brings in
// net/http when the program starts, and each "gpupin run" would pay for that.
type progress struct {
	// total is 0 while it is unknown. It includes skipped, the jobs that an earlier run finished.
	total, skipped  int
	finished        int
	failed, running int
	elapsed         time.Duration
	// work is the time that the finished jobs took, and underWay what the running ones have had so far.
	work, underWay time.Duration
}

// left estimates the time to the end from the mean length of a job. Counting the work under way keeps the
// estimate steady while a few long jobs run.
func (p progress) left() (time.Duration, bool) {
	jobs := p.total - p.skipped - p.finished
	if jobs <= 0 || p.finished == 0 || p.work <= 0 {
		return 0, false
	}
	remaining := float64(p.work)/float64(p.finished)*float64(jobs) - float64(p.underWay)
	sideBySide := min(float64(p.work+p.underWay)/float64(p.elapsed), float64(jobs))
	return time.Duration(max(remaining, 0) / sideBySide), true
}

// line is shorter than width, because a line that wraps cannot be erased.
func (p progress) line(width int) string {
	done := p.skipped + p.finished
	text := fmt.Sprintf("%d done", done)
	if p.total > 0 {
		text = fmt.Sprintf("%d/%d done", done, p.total)
	}
	text += fmt.Sprintf(", %d running", p.running)
	if p.failed > 0 {
		text += fmt.Sprintf(", %d failed", p.failed)
	}
	text += ", " + p.elapsed.Truncate(time.Second).String()
	if left, known := p.left(); known {
		text += ", about " + left.Round(time.Second).String() + " left"
	}
	const shortest, longest = 5, 30
	if cells := min(width-len(text)-len("[]  "), longest); p.total > 0 && cells >= shortest {
		full := min(cells*done/p.total, cells)
		text = "[" + strings.Repeat("#", full) + strings.Repeat("-", cells-full) + "] " + text
	}
	return text[:max(0, min(len(text), width-1))]
}
