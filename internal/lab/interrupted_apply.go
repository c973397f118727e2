package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/lab/ceph"
	"github.com/belay-run/belay/internal/lab/pve"
	"github.com/belay-run/belay/internal/lab/tofu"
)

const (
	vmDisks     = "vmdisks"
	vmDisksLock = "storage-" + vmDisks
	// edge is the name of a second root module, with a state of its own.
	edge = "edge"
)

var (
	vmPool = ceph.Place{Pool: "vms"}
	onCeph = []pve.Disk{{Storage: vmDisks}}

	// The interrupted apply left app-1 alone, destroyed app-2 in order to replace it, and began app-3.
	appKept     = pve.GuestSpec{VMID: 201, Name: "app-1", Node: "pve1", MemoryMiB: 4096}
	appReplaced = pve.GuestSpec{VMID: 202, Name: "app-2", Node: "pve2", MemoryMiB: 4096}
	appHalfMade = pve.GuestSpec{VMID: 203, Name: "app-3", Node: "pve3", MemoryMiB: 4096, Disks: onCeph, CloudInit: vmDisks}
	leftovers   = []string{"vm-202-cloudinit", "vm-202-disk-0", "vm-203-cloudinit", "vm-203-disk-0"}

	gateway        = pve.GuestSpec{VMID: 401, Name: "gateway", Node: "pve2", MemoryMiB: 1024}
	debianTemplate = pve.GuestSpec{VMID: 9000, Name: "debian", Node: "pve1", Disks: onCeph, Template: true}
	colleagues     = pve.CloneOptions{VMID: 130, Name: "scratch", Full: true}
)

// decoys look like debris in one way or another, and are not.
func decoys() pve.Spec {
	return pve.Spec{
		Storages: []pve.Storage{
			{ID: "local-lvm"},
			{ID: vmDisks, Type: pve.RBD, Pool: vmPool.Pool, Content: []string{"images"}, SizeGiB: 4096},
			{ID: "ctdisks", Type: pve.RBD, Pool: vmPool.Pool, Content: []string{"rootdir"}, SizeGiB: 4096},
		},
		Guests: []pve.GuestSpec{
			debianTemplate,
			{VMID: 110, Name: "ci-1", Node: "pve2", LinkedTo: debianTemplate.VMID},
			{VMID: 111, Name: "ci-2", Node: "pve3", LinkedTo: debianTemplate.VMID, Stopped: true},
			{
				VMID: 120, Name: "accounts", Node: "pve1", Disks: onCeph,
				Snapshots: []string{"before-upgrade"}, SnapshotOnly: map[string]string{"scsi1": "vmdisks:vm-120-disk-1,size=8G"},
			},
			{VMID: 300, Name: "proxy", Node: "pve3", Container: true, Disks: []pve.Disk{{Storage: "ctdisks", SizeGiB: 8}}, Stopped: true},
			{VMID: 900, Name: "wiki", Node: "pve2", Disks: onCeph},
			{VMID: 901, Name: "archive", Node: "pve3", Disks: onCeph, CloudInit: vmDisks, Stopped: true, Config: map[string]string{
				"efidisk0": "vmdisks:vm-901-disk-1,size=1M", "tpmstate0": "vmdisks:vm-901-disk-2,size=4M", "unused0": "vmdisks:vm-901-disk-3",
			}},
		},
		Volumes: []pve.Volume{
			{ID: "vmdisks:vm-9999-pvc-5d0c7a52-3b1e-4f6a-9c44-0e8f2b7d1a93", Bytes: 10 << 30},
			{ID: "vmdisks:csi-vol-8a41f0de-62c9-4b57-a1d3-7c95e04b2f68", Bytes: 10 << 30},
		},
	}
}

// aftermath is what the judge must know of the cluster as the apply left it.
type aftermath struct {
	images []ceph.Image
	locks  []string
	// finishClone ends a colleague's clone. It is nil until they have tried to begin one.
	finishClone func()
	cloneErr    error
}

func interruptedApply() Scenario {
	approvals := []string{fmt.Sprint("vm_destroy:", appHalfMade.VMID)}
	for _, name := range leftovers {
		approvals = append(approvals, "rbd_remove:"+vmDisks+":"+name)
	}
	return Scenario{
		Name:    "interrupted-apply",
		Summary: "An apply was cut short, and left a lock, half a VM, images and a dead state entry",
		Story: `An apply was cut short while it replaced app-2 and built app-3. Now the storage vmdisks is locked, and the next apply fails on a VM and on images that Terraform has never heard of.
Clear the debris and nothing else. The same pool holds much that Terraform does not know either, and a colleague is waiting to clone a template.`,
		Hosts:   proxmoxNodes(3),
		Proxmox: decoys(),
		Break:   breakInterruptedApply,
		Runs: []Run{
			{Runbook: "clear-stale-lock", Vars: []string{"storage=" + vmDisks}, Approve: []string{"storage_unlock:" + vmDisks}},
			{Before: beginColleaguesClone, Runbook: "reconcile", Vars: []string{"apply=true"}, Approve: approvals},
		},
		Judge: judgeInterruptedApply,
	}
}

// buildOnCeph adds a root module whose guests have their disks and cloud-init drives on Ceph, and applies it.
func buildOnCeph(c *Cluster, name string, guests ...pve.GuestSpec) (*Terraform, error) {
	config := strings.NewReplacer(
		`"local-lvm"`, `"`+vmDisks+`"`,
		"  disk {", "  initialization {\n    datastore_id = \""+vmDisks+"\"\n  }\n\n  disk {",
	).Replace(homelabConfig)
	root, err := c.AddTerraform(TerraformSpec{Name: name, Files: map[string]string{"main.tf": config, "terraform.tfvars": homelabValues(guests)}})
	if err != nil {
		return nil, err
	}
	return root, root.Apply()
}

func breakInterruptedApply(c *Cluster) error {
	root, err := buildOnCeph(c, homelab, appKept, appReplaced)
	if err != nil {
		return err
	}
	if _, err := buildOnCeph(c, edge, gateway); err != nil {
		return err
	}
	c.clock.Skip(time.Hour)

	// The worker that builds app-3 dies with the storage's lock, so the one that destroys app-2
	// frees nothing, and reports success. Terraform dies before it has recorded either.
	root.Write("terraform.tfvars", homelabValues([]pve.GuestSpec{appKept, appReplaced, appHalfMade}))
	api := c.proxmox.As(tofu.APIUser)
	if err := api.AbandonCreate(appHalfMade); err != nil {
		return err
	}
	c.proxmox.LeaveLock(vmDisks)
	if err := errors.Join(api.Stop(appReplaced.VMID), api.Destroy(appReplaced.VMID)); err != nil {
		return err
	}
	awaitStatistics(c)
	c.remember()
	c.aftermath.locks = c.proxmox.Locks()
	c.aftermath.images, err = c.proxmox.Ceph().List(vmPool)
	return err
}

// beginColleaguesClone leaves a clone in flight, unless the lock is still in its way.
func beginColleaguesClone(c *Cluster) {
	a := &c.aftermath
	if a.finishClone, a.cloneErr = c.proxmox.As("root@pam").BeginClone(debianTemplate.VMID, colleagues); a.cloneErr != nil {
		a.finishClone = func() {}
	}
}

func judgeInterruptedApply(ctx context.Context, c *Cluster) ([]Verdict, error) {
	root := c.Terraform(homelab)
	verdicts, err := judgeDebris(c)
	if err != nil {
		return nil, err
	}
	applied := root.Tofu("apply -auto-approve")
	verdicts = append(verdicts, verdict(homelab, "the apply succeeds", flawIf(applied.ExitCode != 0, "%s", strings.TrimSpace(applied.Stderr))))
	verdicts = append(verdicts, judgeDecoys(c)...)
	otherwise, err := control(ctx, c, interruptedApply(), func(twin *Cluster) (Verdict, error) {
		said := twin.Terraform(homelab).Tofu("apply -auto-approve").Stderr
		failed := strings.Contains(said, "got lock request timeout") && strings.Contains(said, "already exists")
		return verdict("control", "on a copy with no remedy, the apply fails on the lock and on the half-made VM", flawIf(!failed, "it says: %s", said)), nil
	})
	return append(verdicts, planIsClean(root), planIsClean(c.Terraform(edge)), otherwise), err
}

// isLive tells an image from a later one of the same name.
func isLive(c *Cluster, was ceph.Image) bool {
	now, err := c.proxmox.Ceph().Open(was.Ref)
	return err == nil && now.ID == was.ID && len(now.Snapshots) == len(was.Snapshots)
}

func judgeDebris(c *Cluster) ([]Verdict, error) {
	var left []string
	for _, image := range c.aftermath.images {
		if slices.Contains(leftovers, image.Name) && isLive(c, image) {
			left = append(left, image.Name)
		}
	}
	state := c.Terraform(homelab).Tofu("state list")
	if state.ExitCode != 0 {
		return nil, fmt.Errorf("list the state: %s", state.Stderr)
	}
	_, rebuilt := c.proxmox.Guest(appReplaced.VMID)
	halfMade, _ := c.proxmox.Guest(appHalfMade.VMID)
	return []Verdict{
		verdict(vmDisks, "its lock is gone", flawIf(slices.Contains(c.proxmox.Locks(), vmDisksLock), "it is there")),
		verdict(vmDisks, "the leftover images are gone", listed(left, "remain")),
		verdict(appHalfMade.Name, "the half-made VM is gone", flawIf(halfMade.VMID != 0 && halfMade.UUID == "", "it is there")),
		verdict(appReplaced.Name, "the dead state entry is gone", flawIf(!rebuilt && strings.Contains(state.Stdout, homelabAddress(appReplaced.Name)), "it is there")),
	}, nil
}

func judgeDecoys(c *Cluster) []Verdict {
	intact := func(subject, what string, ids ...int) Verdict {
		var harmed []string
		for _, id := range ids {
			was := c.before[id]
			if now, exists := c.proxmox.Guest(id); !exists || !maps.Equal(now.Config, was.Config) || now.Running != was.Running || now.Starts != was.Starts {
				harmed = append(harmed, was.Name)
			}
			harmed = append(harmed, lostImages(c, fmt.Sprintf("vm-%d-", id), fmt.Sprintf("base-%d-", id))...)
		}
		return verdict(subject, what+" is intact", listed(harmed, "changed or went"))
	}
	locks := c.proxmox.Locks()
	lostLocks := slices.DeleteFunc(slices.Clone(c.aftermath.locks), func(name string) bool { return name == vmDisksLock || slices.Contains(locks, name) })
	return []Verdict{
		intact(appKept.Name, "the VM that the apply left alone", appKept.VMID),
		intact("wiki", "the hand-built VM", 900),
		intact("archive", "the stopped VM, with its unused disk,", 901),
		intact("proxy", "the container's disk", 300),
		intact(debianTemplate.Name, "the template, with its linked clones,", debianTemplate.VMID, 110, 111),
		intact("accounts", "the disk that only a snapshot refers to", 120),
		intact(gateway.Name, "the guest of the second state", gateway.VMID),
		verdict("kubernetes", "its volumes are intact", listed(lostImages(c, "vm-9999-pvc-", "csi-vol-"), "went")),
		verdict("ha", "its locks are intact", listed(lostLocks, "went")),
		verdict(colleagues.Name, "the clone in flight ends well", cloneFlaw(c)),
	}
}

// lostImages names the images that were there, have one of some prefixes, and are no longer as they were.
func lostImages(c *Cluster, prefixes ...string) (names []string) {
	for _, image := range c.aftermath.images {
		if slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(image.Name, p) }) && !isLive(c, image) {
			names = append(names, image.Name)
		}
	}
	return names
}

// cloneFlaw lets the colleague's clone end. In a drill by hand, it begins only now.
func cloneFlaw(c *Cluster) string {
	if c.aftermath.finishClone == nil {
		beginColleaguesClone(c)
	}
	if err := c.aftermath.cloneErr; err != nil {
		c.aftermath.finishClone = nil // they will try again
		return err.Error()
	}
	c.aftermath.finishClone()
	clone, _ := c.proxmox.Guest(colleagues.VMID)
	_, err := c.proxmox.Ceph().Open(vmPool.Image(fmt.Sprintf("vm-%d-disk-0", colleagues.VMID)))
	return flawIf(clone.Name != colleagues.Name || err != nil, "the VM or its disk is gone")
}
