package gpupin

import "encoding/json"

// gpuFields has GPU's fields without its methods.
type gpuFields GPU

// gpuJSON overrides the fields that are null when unknown.
type gpuJSON struct {
	Index *int   `json:"index"`
	ID    string `json:"id"`
	*gpuFields
	Vendor *string `json:"vendor"`
	UUID   *string `json:"uuid"`
	PCI    *string `json:"pci"`
}

// MarshalJSON writes the GPU as "gpupin list --json" does.
func (g GPU) MarshalJSON() ([]byte, error) {
	if g.APIs == nil {
		g.APIs = map[API][]string{}
	}
	return json.Marshal(gpuJSON{
		Index: nullIf(g.Index, NoIndex), ID: g.ID(), gpuFields: (*gpuFields)(&g),
		Vendor: nullIf(g.Vendor, ""), UUID: nullIf(g.UUID, ""), PCI: nullIf(g.PCI, ""),
	})
}

// UnmarshalJSON reads what MarshalJSON writes.
func (g *GPU) UnmarshalJSON(data []byte) error {
	*g = GPU{Index: NoIndex}
	fields := gpuJSON{Index: &g.Index, gpuFields: (*gpuFields)(g), Vendor: &g.Vendor, UUID: &g.UUID, PCI: &g.PCI}
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	if g.ID() != fields.ID {
		g.Key = fields.ID
	}
	return nil
}

func nullIf[T comparable](value, unknown T) *T {
	if value == unknown {
		return nil
	}
	return &value
}
