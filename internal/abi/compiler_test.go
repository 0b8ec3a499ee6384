//go:build abicheck

package abi

import (
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A unit is C source that gcc is asked about.
type unit struct {
	t      *testing.T
	source string
	flags  []string
}

// compile adds source to the unit, and returns the path of gcc's output.
func (u unit) compile(more string, flags ...string) string {
	u.t.Helper()
	out := filepath.Join(u.t.TempDir(), "out")
	cmd := exec.Command("gcc", slices.Concat(u.flags, flags, []string{"-w", "-xc", "-", "-o", out})...)
	cmd.Stdin = strings.NewReader(u.source + "\n" + more)
	if messages, err := cmd.CombinedOutput(); err != nil {
		u.t.Fatalf("%s: %v\n%s", cmd, err, messages)
	}
	return out
}

func (u unit) read(path string) string {
	u.t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		u.t.Fatal(err)
	}
	return string(text)
}

// eachEntry visits the debugging information of an object file.
func (u unit) eachEntry(object string, visit func(data *dwarf.Data, entry *dwarf.Entry, name string)) {
	u.t.Helper()
	file, err := elf.Open(object)
	if err != nil {
		u.t.Fatal(err)
	}
	defer file.Close()
	data, err := file.DWARF()
	if err != nil {
		u.t.Fatal(err)
	}
	for reader := data.Reader(); ; {
		entry, err := reader.Next()
		if err != nil {
			u.t.Fatal(err)
		}
		if entry == nil {
			return
		}
		if name, ok := entry.Val(dwarf.AttrName).(string); ok {
			visit(data, entry, name)
		}
	}
}

type declarations struct{ types, constants, functions map[string]bool }

var (
	macroWithValue = regexp.MustCompile(`(?m)^#define (\w+)\S* +\S`)
	prototype      = regexp.MustCompile(`(?m)^/\*.*?\*/ [^(]*?(\w+) \(`)
)

func (u unit) declarations() declarations {
	u.t.Helper()
	d := declarations{map[string]bool{}, map[string]bool{}, map[string]bool{}}
	prototypes := filepath.Join(u.t.TempDir(), "prototypes")
	object := u.compile("int anchor;", "-c", "-g", "-fno-eliminate-unused-debug-types", "-aux-info", prototypes)
	u.eachEntry(object, func(_ *dwarf.Data, entry *dwarf.Entry, name string) {
		defined := entry.Val(dwarf.AttrDeclaration) == nil
		switch {
		case entry.Tag == dwarf.TagTypedef:
			d.types[name] = true
		case entry.Tag == dwarf.TagStructType && defined:
			d.types["struct "+name] = true
		case entry.Tag == dwarf.TagUnionType && defined:
			d.types["union "+name] = true
		case entry.Tag == dwarf.TagEnumerator:
			d.constants[name] = true
		}
	})
	for _, match := range macroWithValue.FindAllStringSubmatch(u.read(u.compile("", "-E", "-dM")), -1) {
		d.constants[match[1]] = true
	}
	for _, match := range prototype.FindAllStringSubmatch(u.read(prototypes), -1) {
		d.functions[match[1]] = true
	}
	return d
}

func (d declarations) remove(other declarations) {
	maps.DeleteFunc(d.types, func(name string, _ bool) bool { return other.types[name] })
	maps.DeleteFunc(d.constants, func(name string, _ bool) bool { return other.constants[name] })
	maps.DeleteFunc(d.functions, func(name string, _ bool) bool { return other.functions[name] })
}

// spell returns the vendor's way to write one of our types, or "". PFN_f is a pointer to the function f.
func (d declarations) spell(name string) string {
	if function, ok := strings.CutPrefix(name, "PFN_"); ok && d.functions[function] {
		return "__typeof__(&" + function + ")"
	} else if ok && d.types[function+"_fn"] {
		return function + "_fn"
	}
	if d.types[name] {
		return name
	}
	return ""
}

// evaluate returns the value of each constant, as text.
func (u unit) evaluate(names []string) map[string]string {
	u.t.Helper()
	var program strings.Builder
	program.WriteString("int printf(const char *, ...);\nint main(void) {\n")
	for _, name := range names {
		fmt.Fprintf(&program, `printf(_Generic((%[1]s), char *: "%%s\n", default: "%%lld\n"), (long long)(%[1]s));`+"\n", name)
	}
	out, err := exec.Command(u.compile(program.String() + "}")).Output()
	if err != nil {
		u.t.Fatal(err)
	}
	values := map[string]string{}
	for i, line := range strings.Split(string(out), "\n")[:len(names)] {
		values[names[i]] = line
	}
	return values
}

// describe returns each of our types as the compiler lays it out. spell gives the unit's name for it.
func (u unit) describe(names []string, spell func(string) string) map[string]layout {
	u.t.Helper()
	var probes strings.Builder
	for i, name := range names {
		// Vendors point a function's old name at its newest version with a macro.
		if function, ok := strings.CutPrefix(name, "PFN_"); ok {
			fmt.Fprintf(&probes, "#undef %s\n", function)
		}
		fmt.Fprintf(&probes, "%s *probe_%d;\n", spell(name), i)
	}
	layouts := map[string]layout{}
	u.eachEntry(u.compile(probes.String(), "-c", "-g"), func(data *dwarf.Data, entry *dwarf.Entry, name string) {
		var i int
		if _, err := fmt.Sscanf(name, "probe_%d", &i); err != nil || entry.Tag != dwarf.TagVariable {
			return
		}
		pointer, err := data.Type(entry.Val(dwarf.AttrType).(dwarf.Offset))
		if err != nil {
			u.t.Fatal(err)
		}
		layouts[names[i]] = layout{shape: pointer.(*dwarf.PtrType).Type}
	})
	if len(layouts) != len(names) {
		u.t.Fatalf("the compiler described %d of %d types", len(layouts), len(names))
	}
	u.addAlignments(layouts, spell)
	return layouts
}

func (u unit) addAlignments(layouts map[string]layout, spell func(string) string) {
	u.t.Helper()
	var names, expressions []string
	for name, l := range layouts {
		if record, ok := bare(l.shape).(*dwarf.StructType); ok && !record.Incomplete {
			names, expressions = append(names, name), append(expressions, "_Alignof("+spell(name)+")")
		}
	}
	values := u.evaluate(expressions)
	for i, name := range names {
		layouts[name] = layout{layouts[name].shape, values[expressions[i]]}
	}
}
