package machine

import (
	"bytes"
	"encoding/binary"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// spelled returns the machine that a file describes, in the one way that Marshal writes it.
func spelled(t failer, file []byte) []byte {
	t.Helper()
	m, err := Parse(file)
	if err != nil {
		t.Fatalf("%v in\n%s", err, file)
	}
	text, err := m.Marshal()
	if err != nil {
		t.Fatalf("%v", err)
	}
	return text
}

func TestFilesOfVersion1Open(t *testing.T) {
	m, err := Load("testdata/version1.toml")
	if err != nil {
		t.Fatal(err)
	}
	nvidia, amd := m.GPUs[0], m.GPUs[1]
	if nvidia.PCI != "3f8cfdd:00:00.0" || amd.PCI != "0000:03:00.0" || nvidia.Used(0) != 1011 || nvidia.Used(Whole) != 50 ||
		*nvidia.Minor != 3 || nvidia.Render != nil || amd.Driver != "amdgpu" || *amd.Render != 130 {
		t.Errorf("read %+v", m)
	}
	if got, want := strings.Join(m.Drivers(&amd), " "), "hip.amd vulkan.radeon vulkan.amdvlk"; got != want {
		t.Errorf("the Radeon has the drivers %q, want %q", got, want)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	source, _ := Source("mig")
	plain := string(source)
	inUTF16 := func(order binary.AppendByteOrder) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + plain)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	for name, text := range map[string]string{
		"byte order mark":     "\ufeff" + plain,
		"CRLF":                strings.ReplaceAll(plain, "\n", "\r\n"),
		"blank lines":         "\n \n" + strings.ReplaceAll(plain, "\n", " \n\n"),
		"no final newline":    strings.TrimSpace(plain),
		"upper-case keys":     regexp.MustCompile(`(?m)^[\w\[.]+`).ReplaceAllStringFunc(plain, strings.ToUpper),
		"upper-case keywords": strings.NewReplacer(`"nvidia"`, `"NVIDIA"`, ":0f:", ":0F:").Replace(plain),
		"UTF-16":              inUTF16(binary.LittleEndian),
		"big-endian UTF-16":   inUTF16(binary.BigEndian),
	} {
		t.Run(name, func(t *testing.T) {
			if got, want := spelled(t, []byte(text)), spelled(t, source); !bytes.Equal(got, want) {
				t.Errorf("read\n%s\nwant\n%s", got, want)
			}
		})
	}
}

func TestBadFilesAreRefusedWithTheCause(t *testing.T) {
	const head = "version = 1\n"
	const card = "[[gpu]]\nname = 'a'\nvendor = 'nvidia'\nmemory_mib = 8\npci = '01:00.0'\n"
	for file, want := range map[string]string{
		"":                                  `must start with "version = 1"`,
		"version = 2\nnew_key = 1":          "upgrade gpusim",
		head + "name = ":                    "line 2",
		head + card + "memory = 3":          `line 7: unknown key "gpu.memory"`,
		head + card + "lost = 'yes'":        "line 7",
		head + card + "used_mib = -1":       "line 7",
		head + card + "used_mib = 9":        "gpu 0: used_mib is 9; the limit is 8",
		head + card + "uuid = 'GPU-1'":      "32 hex digits",
		head + card + "driver = 'amdgpu'":   "write one of nvidia, nouveau",
		head + card + "no_ids = ['opengl']": `no_ids has "opengl"`,
		head + card + card:                  "0000:01:00.0 appears twice",
		head + card + "render = 1":          "from 128",
		head + "order.egl = [1]\n" + card:   "order.egl has 1",
		head + "faults = ['cuda:explode']":  "write hang",
		head + "faults = ['nvml:hang@0']":   "one of the 0 GPUs",
		head + "cuda_version = 'new'":       "two numbers",
		head + "[[gpu]]\nvendor = 'amd'":    "name and memory_mib are required",

		head + strings.Replace(card, "01:00.0", "1:20.0", 1):       `pci is "1:20.0"`,
		head + card + "[[gpu.process]]\npid = 1\nslice = 0":        "the card has 0",
		head + "[[device]]\npci = '02:00.0'\ndriver = '../../bin'": "kernel module",
		head + strings.Repeat(card, MaxGPUs+1):                     "the limit is 256",
		head + strings.Repeat("#", MaxFileSize):                    "at most 1048576 bytes",
	} {
		if _, err := Parse([]byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200q: got %v, want %q in it", file, err, want)
		}
	}
}

func TestLoadStopsReadingAnEndlessFile(t *testing.T) {
	if _, err := Load("/dev/zero"); err == nil || !strings.Contains(err.Error(), "at most") {
		t.Errorf("got %v", err)
	}
}

func TestRandomMachinesRepeatAndSurviveAFile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seed, cards := rapid.Uint64().Draw(t, "seed"), rapid.IntRange(0, 80).Draw(t, "cards")
		file, err := Random(seed, cards).Marshal()
		again, _ := Random(seed, cards).Marshal()
		if err != nil || !bytes.Equal(file, again) || !bytes.Equal(file, spelled(t, file)) {
			t.Fatalf("%v: the machine changed:\n%s", err, file)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, name := range Builtins() {
		source, _ := Source(name)
		f.Add(source)
	}
	everyKey, err := os.ReadFile("testdata/version1.toml")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(everyKey)
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := Parse(data); err != nil {
			return
		}
		if file := spelled(t, data); !bytes.Equal(file, spelled(t, file)) {
			t.Errorf("writing and reading changed the machine:\n%s", file)
		}
	})
}
