package translate

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhatOfAServicePasses(t *testing.T) {
	all := View{ServiceTypes: []corev1.ServiceType{corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer}}
	for _, tc := range []struct {
		spec        string
		host        View
		want, field string
	}{
		{"{type: ClusterIP, clusterIP: 10.96.0.10, clusterIPs: [10.96.0.10], ports: [{port: 80}]}", all, "ClusterIP 0", ""},
		{"{type: NodePort, ports: [{nodePort: 30080}]}", all, "NodePort 30080", ""},
		{"{type: NodePort, ports: [{nodePort: 30080}]}", View{}, "ClusterIP 0", "spec.type"},
		{"{type: LoadBalancer, loadBalancerIP: 10.96.0.10, ports: [{port: 80}]}", all, "LoadBalancer 0", "spec.loadBalancerIP"},
		{"{type: LoadBalancer, loadBalancerClass: internal, ports: [{nodePort: 30080}]}", all, "ClusterIP 0", "spec.loadBalancerClass"},
		{"{type: ClusterIP, externalIPs: [10.96.0.10], ports: [{port: 80}]}", all, "ClusterIP 0", "spec.externalIPs"},
	} {
		hosted, err := translator.Service(parse[corev1.Service](t, tc.spec), tc.host)
		if got := fmt.Sprint(hosted.Spec.Type, " ", hosted.Spec.Ports[0].NodePort); got != tc.want || strings.Contains(hosted.String(), "10.96.0.10") {
			t.Errorf("%s: the copy is %s", tc.spec, hosted)
		}
		if (err == nil) != (tc.field == "") || err != nil && !strings.HasPrefix(err.Error(), tc.field) {
			t.Errorf("%s: got %v, want a refusal of %q", tc.spec, err, tc.field)
		}
	}
}

func TestAReservationHoldsUntilTheWriteIsSeen(t *testing.T) {
	start := time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	for _, tc := range []struct {
		replaced, seen string
		after, want    time.Duration
	}{
		{"", "", time.Second, reservationTime - time.Second},
		{"", "", time.Hour, 0},
		{"", "7", 0, 0},
		{"10", "10", 0, reservationTime},
		{"10", "9", 0, reservationTime},
		{"10", "11", 0, 0},
		{"10", "", 0, 0},
		{"", "", -time.Hour, reservationTime},
	} {
		hosted := &metav1.ObjectMeta{Annotations: map[string]string{}}
		Reserve(hosted, tc.replaced, start)
		if got := Reserved(hosted, tc.seen, start.Add(tc.after)); got != tc.want {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

func TestACopyOfAStandInIsTheTenants(t *testing.T) {
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "fast"}}
	MarkStandIn(class)
	renamed := class.DeepCopy()
	if renamed.Name = "faster"; !IsStandIn(class) || IsStandIn(renamed) {
		t.Errorf("the class is one: %t; its copy is one: %t", IsStandIn(class), IsStandIn(renamed))
	}
}
