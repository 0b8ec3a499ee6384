//go:build manual

package main

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"
)

// With the tag "manual", the program is not the command: it writes the command's man pages and completions
// into the folder that it is given, laid out as /usr/share is. So none of this is in the real one.
func init() {
	if len(os.Args) != 2 {
		say("usage: go run -tags manual ./cmd/gpupin FOLDER")
		os.Exit(statusUsage)
	}
	if err := writeShare(os.Args[1], rootCommand()); err != nil {
		say("%v", err)
		os.Exit(statusFailure)
	}
	os.Exit(0)
}

func writeShare(share string, root *cobra.Command) error {
	var errs []error
	write := func(name string, fill func(*bytes.Buffer) error) {
		var content bytes.Buffer
		path := filepath.Join(share, name)
		errs = append(errs, fill(&content), os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content.Bytes(), 0o644))
	}
	write("bash-completion/completions/gpupin", func(b *bytes.Buffer) error { return root.GenBashCompletionV2(b, true) })
	write("fish/vendor_completions.d/gpupin.fish", func(b *bytes.Buffer) error { return root.GenFishCompletion(b, true) })
	write("zsh/site-functions/_gpupin", func(b *bytes.Buffer) error { return root.GenZshCompletion(b) })

	root.DisableAutoGenTag = true
	root.Long = overview(root)
	for _, command := range append([]*cobra.Command{root}, root.Commands()...) {
		if command.Hidden {
			continue
		}
		command.Long = markdown(command.Long)
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			name, usage := pflag.UnquoteUsage(flag)
			if flag.Usage = escape(usage); flag.NoOptDefVal == "" {
				flag.DefValue = name // The generator shows this after the flag's name.
			}
		})
		write("man/man1/"+strings.ReplaceAll(command.CommandPath(), " ", "-")+".1", func(b *bytes.Buffer) error {
			var page strings.Builder
			err := doc.GenMan(command, &doc.GenManHeader{Section: "1", Source: "gpupin " + root.Version, Manual: "gpupin manual"}, &page)
			b.WriteString(strings.NewReplacer("[=false]", "", `[=""]`, "").Replace(page.String()))
			return err
		})
	}
	return errors.Join(errs...)
}

// overview lists the commands, each of which has a page of its own.
func overview(root *cobra.Command) string {
	text := root.Short + ".\n"
	for _, command := range root.Commands() {
		if !command.Hidden {
			text += "\n  " + command.Name() + strings.Repeat(" ", max(command.NamePadding()-len(command.Name()), 1)) + command.Short
		}
	}
	return text
}

// markdown turns help text into what the generator reads. Indented lines are tables, and keep their layout.
func markdown(help string) string {
	paragraphs := strings.Split(help, "\n\n")
	for i, paragraph := range paragraphs {
		if paragraphs[i] = escape(paragraph); strings.HasPrefix(paragraph, "  ") || strings.Contains(paragraph, "\n  ") {
			paragraphs[i] = "```\n" + paragraph + "\n```"
		}
	}
	return strings.Join(paragraphs, "\n\n")
}

func escape(text string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "_", `\_`, "<", `\<`, "[", `\[`, "`", "\\`").Replace(text)
}
