package cuda

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
)

var errCutShort = errors.New("the binary is cut short")

// checkWhole refuses a binary that claims to be longer than it is. The driver is given no length, and would read on.
func checkWhole(code []byte) error {
	const fatMagic, fatHeaderSize = "\x50\xed\x55\xba", 16
	switch {
	case len(code) == 0:
		return errors.New("the code is empty")
	case bytes.HasPrefix(code, []byte(elf.ELFMAG)):
		return checkWholeELF(code)
	case bytes.HasPrefix(code, []byte(fatMagic)):
		if len(code) < fatHeaderSize || !within(code, uint64(binary.LittleEndian.Uint16(code[6:])), binary.LittleEndian.Uint64(code[8:])) {
			return errCutShort
		}
	}
	return nil
}

func checkWholeELF(code []byte) error {
	var header elf.Header64
	if _, err := binary.Decode(code, binary.LittleEndian, &header); err != nil {
		return errCutShort
	}
	if elf.Machine(header.Machine) != elf.EM_CUDA {
		return errors.New("the binary is for a CPU; build it with nvcc -cubin or -fatbin")
	}
	if !within(code, header.Phoff, uint64(header.Phnum)*uint64(header.Phentsize)) ||
		!within(code, header.Shoff, uint64(header.Shnum)*uint64(header.Shentsize)) {
		return errCutShort
	}
	return nil
}

func within(code []byte, offset, size uint64) bool {
	return offset <= uint64(len(code)) && size <= uint64(len(code))-offset
}
