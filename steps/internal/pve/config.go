package pve

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/belay-run/belay/engine/step"
)

// Config is a VM's options. One that has its default is missing.
type Config map[string]Text

// Config reads a VM's options as they will be after its next start, with their "digest".
func (c Client) Config(ctx context.Context, node string, vmid int) (Config, error) {
	return get[Config](ctx, c, request(vmPath(node, vmid)+"/config"))
}

// ConfigFile is all that a VM's configuration file says, but for its description and password.
type ConfigFile struct {
	Config
	Pending   Config // what takes effect at the next start
	Snapshots map[string]Config
}

// ConfigFile reads from the cluster's file system, so the VM's node need not be up.
func (c Client) ConfigFile(ctx context.Context, node string, vmid int) (ConfigFile, error) {
	file := fmt.Sprintf("/etc/pve/nodes/%s/qemu-server/%d.conf", node, vmid)
	result, err := c.r.Query(ctx, step.Exec("grep", "-v", "-e", "^#", "-e", "^cipassword:", file))
	if err != nil {
		return ConfigFile{}, err
	} else if result.ExitCode > 1 { // 1 is for a file with no other line
		return ConfigFile{}, failure("reading "+file, result)
	}
	return parseConfigFile(result.Text()), nil
}

// HasLinkedClones reports whether a VM of the node is built on a template's volume.
func (c Client) HasLinkedClones(ctx context.Context, node string, base Volume) (bool, error) {
	result, err := c.r.Query(ctx, step.Sh(`grep -q -F -e "$2/" "/etc/pve/nodes/$1/qemu-server/"*.conf`, node, string(base)))
	if err == nil && result.ExitCode > 1 {
		err = failure("reading the configurations of "+node, result)
	}
	return err == nil && result.ExitCode == 0, err
}

func parseConfigFile(text string) ConfigFile {
	file := ConfigFile{Config: Config{}, Pending: Config{}, Snapshots: map[string]Config{}}
	section := file.Config
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		name, isHeading := strings.CutPrefix(strings.TrimSuffix(line, "]"), "[")
		switch {
		case !isHeading:
			if key, value, ok := strings.Cut(line, ":"); ok {
				section[key] = Text(strings.TrimSpace(value))
			}
		case strings.EqualFold(name, "PENDING"):
			section = file.Pending
		case strings.HasPrefix(name, "special:"):
			section = Config{}
		default:
			section = Config{}
			file.Snapshots[name] = section
		}
	}
	return file
}

// AllDisks returns each volume once, with those that only a snapshot or a pending change has.
func (f ConfigFile) AllDisks() []Disk {
	disks := append(f.Disks(), f.Pending.Disks()...)
	for _, name := range slices.Sorted(maps.Keys(f.Snapshots)) {
		disks = append(disks, f.Snapshots[name].Disks()...)
	}
	seen := map[Volume]bool{}
	return slices.DeleteFunc(disks, func(d Disk) bool {
		defer func() { seen[d.Volume] = true }()
		return seen[d.Volume]
	})
}

// SnapshotsOf returns the names of the snapshots that hold a volume.
func (f ConfigFile) SnapshotsOf(volume Volume) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.Snapshots)), func(name string) bool {
		return !slices.ContainsFunc(f.Snapshots[name].Disks(), func(d Disk) bool { return d.Volume == volume })
	})
}

// Property returns one part of a value such as "virtio=BC:24:11:00:00:01,bridge=vmbr0".
func (t Text) Property(name string) string {
	for part := range strings.SplitSeq(string(t), ",") {
		if value, ok := strings.CutPrefix(part, name+"="); ok {
			return value
		}
	}
	return ""
}

// Main returns the part of a value that may go without its name, as "host" does for "cputype=host".
func (t Text) Main(name string) string {
	for part := range strings.SplitSeq(string(t), ",") {
		if !strings.Contains(part, "=") {
			return part
		}
	}
	return t.Property(name)
}

// Memory returns the VM's memory in bytes.
func (c Config) Memory() (int64, error) {
	mebibytes, err := strconv.ParseInt(cmp.Or(c["memory"].Main("current"), "512"), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the option memory: %s cannot be understood", c["memory"])
	}
	return mebibytes << 20, nil
}

// Threads returns how many processors the VM can have.
func (c Config) Threads() int {
	cores, _ := strconv.Atoi(string(c["cores"]))
	sockets, _ := strconv.Atoi(string(c["sockets"]))
	return max(cores, 1) * max(sockets, 1)
}

// UUID tells the VM from another that has had, or will have, the same id. It may be empty.
func (c Config) UUID() string { return c["smbios1"].Property("uuid") }

// Is reports whether a boolean option is set.
func (c Config) Is(option string) bool { return c[option] == "1" }

var (
	cardKey = regexp.MustCompile(`^net\d+$`)
	diskKey = regexp.MustCompile(`^(?:(?:ide|sata|scsi|virtio|efidisk|tpmstate|unused)\d+|vmstate)$`)

	cloudInitName = regexp.MustCompile(`^vm-\d+-cloudinit(?:\.\w+)?$`)
	ownerInName   = regexp.MustCompile(`^(?:vm|base)-(\d+)-`)
)

// Bridges returns the bridge of each network card that has one.
func (c Config) Bridges() map[string]string {
	bridges := map[string]string{}
	for key, value := range c {
		if bridge := value.Property("bridge"); cardKey.MatchString(key) && bridge != "" {
			bridges[key] = bridge
		}
	}
	return bridges
}

// Disk is a drive with something in it, an unused volume, or saved memory.
type Disk struct {
	Key    string // "scsi0"
	Volume Volume
	Size   int64 // bytes; 0 where the configuration does not say
	CDROM  bool  // as a cloud-init drive is, too
	Shared bool  // a path that is declared to be the same on every node
}

// IsDisk reports whether an option names a volume.
func IsDisk(option string) bool { return diskKey.MatchString(option) }

// Disks returns the disks in the order of their keys.
func (c Config) Disks() []Disk {
	var disks []Disk
	for _, key := range slices.Sorted(maps.Keys(c)) {
		value := c[key]
		if volume := cmp.Or(value.Main("file"), value.Property("volume")); IsDisk(key) && volume != "" && volume != "none" {
			disks = append(disks, Disk{
				Key: key, Volume: Volume(volume), Size: parseSize(value.Property("size")),
				CDROM: value.Property("media") == "cdrom", Shared: value.Property("shared") == "1",
			})
		}
	}
	return disks
}

func parseSize(text string) int64 {
	digits := strings.TrimRight(text, "KMGT")
	number, _ := strconv.ParseFloat(digits, 64)
	shift := map[string]int{"K": 10, "M": 20, "G": 30, "T": 40}[text[len(digits):]]
	return int64(number * float64(int64(1)<<shift))
}

// Volume is "STORAGE:NAME", or else a path on the node or "cdrom", its own drive.
type Volume string

// Storage is empty for what lies on no storage.
func (v Volume) Storage() string {
	if storage, _, ok := strings.Cut(string(v), ":"); ok && !strings.HasPrefix(storage, "/") {
		return storage
	}
	return ""
}

func (v Volume) name() string { return strings.TrimPrefix(string(v), v.Storage()+":") }

// CloudInit reports whether Proxmox generates the volume from the VM's options.
func (v Volume) CloudInit() bool { return cloudInitName.MatchString(path.Base(v.name())) }

// Linked reports whether the volume is a linked clone, which needs its template's.
func (v Volume) Linked() bool {
	return strings.Contains(path.Dir(v.name()), "base-")
}

// Owner returns the id of the VM that the volume is named for. It is 0 where the name does not tell,
// which a storage plugin's own names may not: such a volume can be anybody's.
func (v Volume) Owner() int {
	id := path.Base(path.Dir(v.name())) // on a storage of files, each VM has a folder
	if _, err := strconv.Atoi(id); err != nil {
		if match := ownerInName.FindStringSubmatch(path.Base(v.name())); match != nil {
			id = match[1]
		}
	}
	owner, _ := strconv.Atoi(id)
	return owner
}

var deviceKey = regexp.MustCompile(`^(?:hostpci|usb|serial|parallel)\d+$`)

// HostDevices returns the keys of the devices that are one node's own. [Client.Preconditions]
// knows of more, where it can be asked.
func (c Config) HostDevices() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c)), func(key string) bool {
		value := c[key]
		return !deviceKey.MatchString(key) || value == "socket" || value.Main("host") == "spice" || value.Property("mapping") != ""
	})
}

var (
	// portableOption matches the options that are known not to tie a VM to its node, whatever their value.
	portableOption = regexp.MustCompile(`^(?:acpi|affinity|agent|args|balloon|bios|boot|bootdisk|ci(?:custom|type|upgrade|user)|cores|cpu|cpulimit|cpuunits|` +
		`hookscript|hotplug|hugepages|ipconfig\d+|keyboard|kvm|localtime|machine|memory|meta|migrate_downtime|name|nameserver|net\d+|numa\d*|onboot|ostype|` +
		`parent|protection|reboot|rng0|scsihw|searchdomain|shares|smbios1|sockets|sshkeys|startup|tablet|tags|template|vcpus|vmgenid|watchdog)$`)
	serialKey = regexp.MustCompile(`^serial\d+$`)
)

// Portable reports whether the VM is known to have no device of which [Client.Preconditions] could tell.
func (c Config) Portable() bool {
	for key, value := range c {
		harmless := serialKey.MatchString(key) && value == "socket" || key == "vga" && value.Property("clipboard") == ""
		if !harmless && !IsDisk(key) && !portableOption.MatchString(key) {
			return false
		}
	}
	return true
}
