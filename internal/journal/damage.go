package journal

import (
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
)

// Parsing every journal would make a list of the runs slow. So a run's folder keeps the checksum
// of its journal as it was when it was last known to be sound, and only one that differs is parsed.
// The file is a cache: to lose it, or to fail to write it, costs only time.
const soundName = "journal.sum"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type checksum struct {
	size int64
	crc  uint32
}

func (c *checksum) Write(data []byte) (int, error) {
	c.size, c.crc = c.size+int64(len(data)), crc32.Update(c.crc, castagnoli, data)
	return len(data), nil
}

func (c *checksum) String() string { return fmt.Sprintf("%d %08x\n", c.size, c.crc) }

func (s Store) soundPath(id string) string { return filepath.Join(s.Dir(id), soundName) }

func (s Store) noteSound(id string, sum *checksum) {
	_ = os.WriteFile(s.soundPath(id), []byte(sum.String()), 0o600)
}

// summedFile is a new journal, which is sound for as long as it holds just what was written.
type summedFile struct {
	File
	store Store
	id    string
	sum   checksum
}

func (f *summedFile) Write(data []byte) (int, error) {
	_, _ = f.sum.Write(data) // it cannot fail
	return f.File.Write(data)
}

func (f *summedFile) Close() error {
	f.store.noteSound(f.id, &f.sum)
	return f.File.Close()
}

// MarkDamaged reads the whole journal of each of runs, and corrects the status of those that are
// damaged or cannot be read. One that is running stays so.
func (s Store) MarkDamaged(runs []Summary) {
	inParallel(len(runs), func(i int) {
		if runs[i].Status == RunRunning || runs[i].Status == RunUnreadable {
			return
		}
		if sound, err := s.sound(runs[i].ID); err != nil {
			runs[i].Status = RunUnreadable
		} else if !sound {
			runs[i].Status = RunDamaged
		}
	})
}

func (s Store) sound(id string) (bool, error) {
	file, err := os.Open(s.Path(id))
	if err != nil {
		return false, err
	}
	defer file.Close() //nolint:errcheck // it was only read
	whole := func() io.Reader { return io.NewSectionReader(file, 0, 1<<62) }

	if known, err := os.ReadFile(s.soundPath(id)); err == nil {
		buffer := scanBuffers.Get().(*[64 << 10]byte)
		defer scanBuffers.Put(buffer)
		var now checksum
		if _, err := io.CopyBuffer(&now, whole(), buffer[:]); err != nil || now.String() == string(known) {
			return err == nil, err
		}
	}
	var parsed checksum
	extent, err := Read(io.TeeReader(whole(), &parsed), func(Event) {})
	if err != nil || len(extent.Damage) > 0 {
		return false, err
	}
	s.noteSound(id, &parsed)
	return true, nil
}
